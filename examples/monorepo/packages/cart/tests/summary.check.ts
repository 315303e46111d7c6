import { expect, test } from "vitest";
import { summary } from "../src/index.js";

test("uses the package beside it", () => {
  expect(summary([100, 25])).toBe("1.25");
});
