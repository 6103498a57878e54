// The report's page: it draws the document that the file holds, and keeps the reader's place in the address.

import { createDocument, parsePlace, spellPlace } from "./document.js";
import { html, themeButton } from "./dom.js";
import { stepByKeys } from "./player.js";

const report = createDocument(
  JSON.parse(document.getElementById("document")?.textContent ?? ""),
  (place, isJump) =>
    history[isJump ? "pushState" : "replaceState"](null, "", `#${spellPlace(place)}`),
);
const followAddress = () => report.go(parsePlace(location.hash.slice(1)));

document.body.append(html("main", "", themeButton(), report.element));
followAddress();
addEventListener("hashchange", followAddress);
stepByKeys();
