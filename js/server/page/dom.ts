// The page is made of elements and text nodes. Nothing here parses markup, and the page's CSP forbids it.

export type Child = Node | string | false | undefined;
type Attributes = Readonly<Record<string, string>>;

const present = (children: readonly Child[]) => children.filter((child) => child !== false && child !== undefined);

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...present(children));
  return made;
}

export function fill(parent: Element, ...children: Child[]): void {
  parent.replaceChildren(...present(children));
}

export function button(label: string, onClick: (event: MouseEvent) => void, style = ""): HTMLButtonElement {
  const made = element("button", { type: "button", class: `button ${style}` }, label);
  made.addEventListener("click", onClick);
  return made;
}

export function hasFocus(parent: Element): boolean {
  return parent.contains(document.activeElement);
}

/** Leaves the same text alone, so that a screen reader doesn't say it again. */
export function setText(parent: Element, text: string): void {
  if (parent.textContent !== text) parent.textContent = text;
}

const ICONS = {
  check: "M3 8.5l3.2 3.2L13 4.8",
  cross: "M4 4l8 8M12 4l-8 8",
  clock: "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8zM8 4.8V8l2.2 1.4",
  play: "M5 3.2v9.6L12.5 8z",
  stop: "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8zM3.7 3.7l8.6 8.6",
  warning: "M8 2L1.3 13.7h13.4zM8 6.5v3M8 11.6v.1",
};

export type Icon = keyof typeof ICONS;

export function icon(name: Icon): SVGElement {
  const namespace = "http://www.w3.org/2000/svg";
  const [svg, path] = [document.createElementNS(namespace, "svg"), document.createElementNS(namespace, "path")];
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}
