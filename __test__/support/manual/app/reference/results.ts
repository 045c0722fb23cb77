import { defineTool } from "toolbay";

export const yearlyReport = defineTool({ name: "yearly_report", execute: () => ({ text: "lamp ".repeat(50_000) }) });
