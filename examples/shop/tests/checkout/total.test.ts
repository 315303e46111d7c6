import { expect, test } from "vitest";
import { total } from "../../src/checkout/total.js";

test("adds up the lines", () => {
  expect(total([{ cents: 250, quantity: 2 }, { cents: 99, quantity: 1 }])).toBe(599);
});

test("rounds a discount to whole cents", () => {
  expect(total([{ cents: 999, quantity: 1 }], 10)).toBe(899);
});
