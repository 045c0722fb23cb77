export { run } from "run";
