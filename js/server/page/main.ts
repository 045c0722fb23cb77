// Signing in and out. The key is kept for this tab alone, and leaves it only in an Authorization header.

import { Api, codeOf, messageOf } from "./api.js";
import { button, element, fill, setText } from "./dom.js";
import { Live } from "./live.js";
import { line } from "./text.js";

const WRONG = "That key isn't valid. It may be mistyped, or it may have been revoked.";
const CANNOT_APPROVE = "That key can't approve calls. Use one that has the scope approve.";
const REVOKED = "Your key has been revoked. Sign in with another.";
/** Servers under different prefixes of one origin each have their own. */
const STORED_AS = `toolbay-key:${location.pathname}`;

interface Me {
  readonly name: string;
  readonly tenantId: string;
  readonly userId?: string;
  readonly scopes: readonly string[];
}

/** Where a browser refuses storage, the key lasts until the page is reloaded. */
function withStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

const brand = (): HTMLElement =>
  element("h1", { tabindex: "-1" }, element("img", { src: "page/icon.svg", alt: "" }), "Toolbay");

/** Resolves to why it failed, if it did. */
async function signIn(key: string, refusal: string): Promise<string | undefined> {
  // No header can hold anything else.
  if (!/^[!-~]+$/.test(key)) return refusal;
  const api = new Api(key);
  try {
    const me = await api.request<Me>("me");
    if (!me.scopes.includes("approve")) return CANNOT_APPROVE;
    withStorage((storage) => storage.setItem(STORED_AS, key));
    showDashboard(api, me);
    return undefined;
  } catch (error) {
    return codeOf(error) === "unauthorized" ? refusal : messageOf(error);
  }
}

function showSignIn(why = ""): void {
  withStorage((storage) => storage.removeItem(STORED_AS));
  // The field has no name, so no submission could carry it.
  const field = element("input", { id: "key", type: "password", autocomplete: "off", required: "" });
  field.setAttribute("aria-describedby", "problem");
  const problem = element("p", { class: "problem", id: "problem", role: "alert" }, why || undefined);
  const submit = element("button", { class: "button approve" }, "Sign in");
  const form = element("form", {}, element("label", { for: "key" }, "API key"), field, problem, submit);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    fill(problem);
    fill(problem, await signIn(field.value.trim(), WRONG));
    submit.ariaDisabled = null;
    field.select();
  });
  const purpose = element("p", {}, "Sign in to approve your agents' calls.");
  const command = element("code", {}, "toolbay keys create --scopes approve");
  const help = element("p", { class: "quiet" }, "It is kept for this tab only. To make one: ", command);
  document.title = "Sign in · Toolbay";
  fill(document.body, element("main", { class: "sign-in" }, brand(), purpose, form, help));
  field.focus();
}

function showDashboard(api: Api, me: Me): void {
  const connection = element("p", { class: "connection", role: "status" }, "Connecting…");
  const live = new Live(api, (isLive) => {
    setText(connection, isLive ? "Live" : "Offline");
    connection.dataset.state = isLive ? "live" : "offline";
  });
  api.closed.addEventListener("abort", () => showSignIn(codeOf(api.closed.reason) ? REVOKED : ""));
  const who = element("p", { class: "who" }, line(me.userId ?? me.name), " · ", line(me.tenantId));
  const [title, signOut] = [brand(), button("Sign out", () => api.close())];
  fill(
    document.body,
    element("header", { class: "bar" }, title, connection, who, signOut),
    element("main", { class: "dashboard" }, ...live.inbox.elements, live.timeline.element),
  );
  document.title = "Toolbay";
  title.focus();
  void live.run();
}

const stored = withStorage((storage) => storage.getItem(STORED_AS));
const failure = stored ? await signIn(stored, REVOKED) : "";
if (failure !== undefined) showSignIn(failure);
