// Has the library turn settings into a command line: one line of JSON in, one out. It runs no command itself.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [library, platform] = process.argv.slice(2);
const load = (name) => import(pathToFileURL(`${library}/dist/sandbox/${name}-sandbox-utils.js`));
const wrap =
  platform === "darwin"
    ? (await load("macos")).wrapCommandWithSandboxMacOS
    : (await load("linux")).wrapCommandWithSandboxLinux;

for await (const line of createInterface({ input: process.stdin })) {
  let reply;
  try {
    const { folder, settings } = JSON.parse(line);
    // The library adds rules of its own for the working folder, so that must not be the tree.
    process.chdir(folder);
    reply = { command: await wrap(settings) };
  } catch (error) {
    reply = { error: String(error.message ?? error) };
  }
  process.chdir("/");
  console.log(JSON.stringify(reply));
}
