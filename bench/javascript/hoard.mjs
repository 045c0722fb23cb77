import { tool } from "toolbay/define";

export const hoard = tool({
  name: "hoard",
  description: "Fill 2 MiB, and hold it for a while.",
  input: { type: "object", properties: { waitMs: { type: "integer" } }, required: ["waitMs"] },
  async execute({ waitMs }) {
    const bytes = new Uint8Array(2 * 2 ** 20).fill(1);
    await new Promise((resolve) => setTimeout(resolve, waitMs));
    return bytes.length;
  },
});
