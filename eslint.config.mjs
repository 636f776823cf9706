import { readdirSync, readFileSync } from "node:fs";
import js from "@eslint/js";
import globals from "globals";

const STATIC = "dashboards/static";
const UNLINTED = ["benchmark", "benchmark-tables", "breakdown", "charts", "common", "compare", "controls", "history", "incident", "judging", "releases"];

// The site's classic scripts share one scope, so what one declares is a global of the others.
const sources = readdirSync(STATIC).filter((name) => name.endsWith(".js")).map((name) => readFileSync(`${STATIC}/${name}`, "utf8"));
const declared = sources.flatMap((source) => [...source.matchAll(/^(?:const|let|class|(?:async )?function) (\w+)/gm)]);

export default [
  { ignores: [".*/", ...UNLINTED.map((name) => `${STATIC}/${name}.js`)] },
  js.configs.recommended,
  {
    files: [`${STATIC}/*.js`],
    languageOptions: {
      sourceType: "script",
      globals: { ...globals.browser, ...Object.fromEntries(declared.map(([, name]) => [name, "readonly"])) },
    },
    rules: {
      "no-redeclare": ["error", { builtinGlobals: false }],
      "no-unused-vars": ["error", { vars: "local" }],
    },
  },
];
