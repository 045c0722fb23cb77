import { createRuntime, defineTool } from "toolbay";

const addUser = defineTool({
  name: "add_user",
  input: { type: "object", properties: { email: { type: "string" } }, required: ["email"] },
  execute({ email }) {
    // The fields that `pg` gives such an error.
    throw Object.assign(new Error('duplicate key value violates unique constraint "users_email_key"'), {
      code: "23505",
      detail: `Key (email)=(${email}) already exists.`,
    });
  },
});

export const runtime = createRuntime({ tools: [addUser] });
export const depot = { isKeyRevoked: false };
