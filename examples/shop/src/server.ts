import { createServer, type Server } from "node:http";
import { json } from "node:stream/consumers";
import { type Line, total } from "./checkout/total.js";

export function totalsServer(): Server {
  return createServer(async (request, response) => {
    const lines = (await json(request)) as Line[];
    response.end(JSON.stringify({ cents: total(lines) }));
  });
}
