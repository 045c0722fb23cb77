import { defineTool } from "toolbay";

export const addSeat = defineTool({
  name: "add_seat",
  execute() {
    throw new Error("Plan Team has no seats left");
  },
});
