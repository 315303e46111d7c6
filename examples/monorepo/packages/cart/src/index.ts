import { format } from "@shop/money";

export const summary = (prices: number[]): string => format(prices.reduce((a, b) => a + b, 0));
