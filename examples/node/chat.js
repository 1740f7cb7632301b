// Streams an answer from the gateway: node chat.js "What is 12 times 34?"

import { gateway } from "./toolsift.js";

const messages = [{ role: "user", content: process.argv[2] }];

for await (const reply of gateway.streamChat({ model: process.env.MODEL, messages })) {
  if (reply.event === "selection") console.log("offered:", reply.selection.offered.join(", "));
  if (reply.event === "call") console.log("call:", reply.call.name, reply.call.argumentsJson);
  if (reply.event === "result") console.log("result:", reply.result.content);
  if (reply.event === "text") process.stdout.write(reply.text);
}
console.log();
