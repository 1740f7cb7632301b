// Runs the SDK's own tool loop against the base URL given, and prints the answer and the tools that it ran itself.
import OpenAI from "openai";

const [baseURL, mode] = process.argv.slice(2);
const ran = [];
const locate = {
  name: "locate",
  description: "Where the user is.",
  parameters: { type: "object", properties: { text: { type: "string" } } },
  parse: JSON.parse,
  function: (args) => (ran.push(args), "Oslo"),
};
const runner = new OpenAI({ baseURL, apiKey: "unused" }).chat.completions.runTools({
  model: "m",
  messages: [{ role: "user", content: "What is the weather here?" }],
  tools: [{ type: "function", function: locate }],
  stream: mode === "stream",
});
console.log(JSON.stringify({ answer: await runner.finalContent(), ran }));
