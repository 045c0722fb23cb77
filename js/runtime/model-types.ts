/** Any AI SDK language model, or the id of one for the AI SDK's global provider. */
export type LanguageModel =
  string | { readonly specificationVersion: string; readonly provider: string; readonly modelId: string };
