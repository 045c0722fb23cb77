#!/usr/bin/env node
import { main } from "./main.js";

main(process.argv.slice(2)).then((code) => {
  // The user's module may hold handles, such as a database pool, that would keep the process alive.
  process.stderr.write("", () => process.exit(code));
});
