// The web's globals. The order matters, as each library uses those before it when it loads.

import "./timers.js";
import "./text.js";
import "./events.js";
import "./crypto.js";
import "core-js/modules/web.url.js";
import "core-js/modules/web.url.can-parse.js";
import "core-js/modules/web.url.parse.js";
import "core-js/modules/web.url.to-json.js";
import "core-js/modules/web.url-search-params.js";
import "core-js/modules/web.url-search-params.delete.js";
import "core-js/modules/web.url-search-params.has.js";
import "core-js/modules/web.url-search-params.size.js";
import "core-js/modules/web.structured-clone.js";
import "web-streams-polyfill/polyfill";
import "./console.js";
import "../node/buffer.js";
import "./locales.js";
import "./blob.js";
import "./fetch.js";
