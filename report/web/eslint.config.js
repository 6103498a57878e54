import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  // The page's scripts are joined into one, so they share its globals.
  { files: ["src/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["test/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
