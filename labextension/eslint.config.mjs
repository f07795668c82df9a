import typescript from "typescript-eslint";

export default typescript.config(
  { ignores: ["lib", "*.cjs", "*.mjs"] },
  typescript.configs.recommendedTypeChecked,
  { languageOptions: { parserOptions: { project: "test/tsconfig.json" } } },
);
