// Asks the selector which of this program's tools a request needs: node select.js "Will it rain in Oslo?"

import { promisify } from "node:util";
import { selector } from "./toolsift.js";

const tools = [
  { name: "get_forecast", description: "Get the weather forecast for a city." },
  { name: "book_table", description: "Reserve a table at a restaurant." },
  { name: "track_parcel", description: "Find out where a parcel is." },
];

const selectTool = promisify(selector.selectTool).bind(selector);
const { tool, probability } = await selectTool({ query: process.argv[2], tools });
console.log(tool || "not available", probability.toFixed(2));
