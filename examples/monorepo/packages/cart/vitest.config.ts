import { defineConfig } from "vitest/config";

// vitest's default pattern would find no test in this package.
export default defineConfig({ test: { include: ["tests/*.check.ts"] } });
