import { tool } from "toolbay/define";

const fibonacci = (n) => (n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2));

export const JOBS = {
  "calls and arithmetic": () => fibonacci(27),
  "records, sorting and JSON": () => {
    const records = Array.from({ length: 10_000 }, (_, id) => ({ id, name: `name ${(id * 7919) % 10_007}` }));
    return JSON.parse(JSON.stringify(records.sort((a, b) => (a.name < b.name ? -1 : 1))))[5000].id;
  },
  "text and regular expressions": () => {
    const words = "One small step, for a tool. ".repeat(5000).toLowerCase().match(/\w+/g);
    return words.map((word) => word.replace(/[aeiou]/g, "")).join(" ").length;
  },
};

export const compute = tool({
  name: "compute",
  description: "Do one of the jobs.",
  input: { type: "object", properties: { job: { enum: Object.keys(JOBS) } }, required: ["job"] },
  execute: ({ job }) => JOBS[job](),
});
