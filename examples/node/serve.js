// Serves a tool through the gateway for as long as it runs: node serve.js

import { gateway } from "./toolsift.js";

const parameters = { type: "object", properties: { text: { type: "string" } }, required: ["text"] };
const tool = {
  name: "count_words",
  description: "Count the words in a text.",
  parametersJson: JSON.stringify(parameters),
};

const stream = gateway.serveTools();
stream.write({ declaration: { source: "words", tools: [tool], readOnly: [tool.name] } });

for await (const { acceptance, call } of stream) {
  if (acceptance) console.log("serving", tool.name);
  if (call) {
    const words = JSON.parse(call.argumentsJson).text.match(/\S+/g) ?? [];
    stream.write({ result: { callId: call.callId, content: String(words.length) } });
  }
}
