// Gemini CLI hands its whole environment to commands. A key that is not listed can still be read by name, but not copied.
const { keys, options } = JSON.parse(process.env.SENTINEL_GEMINI);
delete process.env.SENTINEL_GEMINI;
if (options) process.env.NODE_OPTIONS = options;
else delete process.env.NODE_OPTIONS;

process.env = new Proxy(process.env, {
  ownKeys: (all) => Reflect.ownKeys(all).filter((name) => !keys.includes(name)),
  set: (all, name, value) => Reflect.set(all, name, value),
});
