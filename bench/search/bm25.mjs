// Plain BM25, to compare with: one field of all that a tool says, with names split into words and no stemming.

const [K1, B] = [1.2, 0.75];

const wordsOf = (text) =>
  text
    .replace(/([a-z])([A-Z])/g, "$1 $2")
    .toLowerCase()
    .match(/[\p{L}\p{N}]+/gu) ?? [];

function textOf({ name, description, input }) {
  const parameters = Object.entries(input.properties ?? {}).map(([key, it]) => `${key} ${it.description ?? ""}`);
  return [name, description, ...parameters].join(" ");
}

/** Gives a function from a query to the five best tools. */
export function bm25(tools) {
  const documents = tools.map((tool) => wordsOf(textOf(tool)));
  const meanLength = documents.flat().length / documents.length;
  const counts = new Map();
  for (const [at, words] of documents.entries()) {
    for (const word of words) {
      if (!counts.has(word)) counts.set(word, new Map());
      counts.get(word).set(at, (counts.get(word).get(at) ?? 0) + 1);
    }
  }
  return (query) => {
    const scores = new Map();
    for (const word of new Set(wordsOf(query))) {
      const having = counts.get(word) ?? new Map();
      const rarity = Math.log1p((tools.length - having.size + 0.5) / (having.size + 0.5));
      for (const [at, count] of having) {
        const strength = count / (count + K1 * (1 - B + (B * documents[at].length) / meanLength));
        scores.set(at, (scores.get(at) ?? 0) + rarity * strength);
      }
    }
    return [...scores]
      .sort((a, b) => b[1] - a[1])
      .slice(0, 5)
      .map(([at]) => tools[at]);
  };
}
