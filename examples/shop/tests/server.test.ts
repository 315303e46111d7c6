import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { totalsServer } from "../src/server.js";

test("answers on loopback", async () => {
  const server = totalsServer().listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;

  const body = JSON.stringify([{ cents: 100, quantity: 3 }]);
  const response = await fetch(`http://127.0.0.1:${port}`, { method: "POST", body });

  expect(await response.json()).toEqual({ cents: 300 });
});
