import { expect, test } from "vitest";
import { format } from "../src/index.js";

test("shows two decimals", () => {
  expect(format(150)).toBe("1.50");
});
