export interface Line {
  cents: number;
  quantity: number;
}

export function total(lines: Line[], discountPercent = 0): number {
  const sum = lines.reduce((cents, line) => cents + line.cents * line.quantity, 0);
  return Math.round(sum * (1 - discountPercent / 100));
}
