// The report's page: it draws the document that the file holds, and keeps the reader's place in the address.

import { createAddressBar } from "./address-bar.js";
import { createDocument, parsePlace, spellPlace } from "./document.js";
import { html, themeButton } from "./dom.js";
import { stepByKeys } from "./player.js";

const addressBar = createAddressBar((address) => report.go(parsePlace(address)));
const report = createDocument(
  JSON.parse(document.getElementById("document")?.textContent ?? ""),
  (place, isJump) => addressBar.write(() => spellPlace(place), isJump),
);

document.body.append(html("main", "", themeButton(), report.element));
report.go(parsePlace(location.hash.slice(1)));
if (location.hash) report.bringIntoSight();
stepByKeys();
