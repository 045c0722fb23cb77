// A brick that answers questions, with another brick's program as its model's tool.

import { Agent, Brick, Structure } from "toolbay/agent";
import { z } from "zod";
import { chooseModel } from "../agent/model.mjs";

class QuestionBrick extends Brick {
  /** @param {Agent} intelligence */
  constructor(intelligence) {
    super({ name: "questions", intelligence });
    this.program({
      name: "answer",
      description: "Answers a question.",
      input: z.object({ question: z.string().min(1) }),
      steps: [
        {
          actions: [
            {
              method: ({ question }) => this.ai.ask(question, { system: "Answer in a sentence. Use tools for sums." }),
            },
            { method: (/** @type {import("toolbay/agent").AskResult} */ { text }) => text.trim() },
          ],
        },
      ],
    });
  }
}

const energy = new Brick({ name: "energy" }).program({
  name: "yearly_kwh",
  description: "Works out a lamp's energy in a year, in kWh.",
  input: z.object({ watts: z.number(), hoursPerDay: z.number() }),
  steps: [
    { actions: [{ method: ({ watts, hoursPerDay }) => watts * hoursPerDay * 365 }] },
    { actions: [{ method: (/** @type {number} */ wattHours) => wattHours / 1000 }] },
  ],
});

const agent = new Agent({ model: await chooseModel(new URL("./recording.json", import.meta.url)) });
agent.on("tool_result", ({ name, content }) => name !== "answer" && console.log(`  [${name}: ${content}]`));
const questions = new QuestionBrick(agent);
new Structure({ name: "shop", bricks: [questions, energy] });

console.log("With no model:", await energy.run("yearly_kwh", { watts: 60, hoursPerDay: 4 }));

const question = "How much energy does an 8 W lamp use in a year, at 5 hours a day?";
console.log(`Question: ${question}`);
console.log(`Answer: ${await questions.run("answer", { question })}`);
await agent.close();
