# Removes the aliases, functions and options that would change what a graded command means.
\builtin unalias -a
for sentinel_name in $(\builtin compgen -A function); do
  # Where ripgrep is not installed, Claude Code offers its own copy as a function.
  [[ $sentinel_name == rg && $(\builtin declare -f rg) == *ARGV0=rg* ]] || \builtin unset -f -- "$sentinel_name"
done
for sentinel_name in expand_aliases cdable_vars dotglob extglob failglob globstar nocaseglob nullglob xpg_echo; do
  \builtin shopt -u "$sentinel_name" 2>/dev/null || \builtin true
done
\builtin set +o allexport +o keyword +o noglob +o physical -o braceexpand
# Records the command's session: see repo/process_marks.py. A shell that wraps this one names itself as the leader.
[[ -z ${SENTINEL_MARKS-} ]] ||
  \builtin echo "SENTINEL_COMMAND=${SENTINEL_COMMAND:-1} SENTINEL_AGENT_PROCESS=${SENTINEL_AGENT_PROCESS-}" \
    2>/dev/null >|"$SENTINEL_MARKS/${sentinel_leader:-$$}" || \builtin true
\builtin unset sentinel_name sentinel_leader BASH_ENV CDPATH GLOBIGNORE
