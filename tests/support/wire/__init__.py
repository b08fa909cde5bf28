"""The providers' wire formats, one a module.

Each has `parse(body)`, `stream(answer)`, `whole(answer)`, `error(status, message)`, and `reported(answer, finished)`:
the usage that a client can read from the reply.
"""
