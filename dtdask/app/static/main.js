import * as draw from "./draw.js";
import { $, ask, markCurrent } from "./page.js";
import * as review from "./review.js";

const about = await ask("about");

function showView() {
  const view = about.review && location.hash !== "#draw" ? "review" : "draw";
  for (const name of ["review", "draw"]) $(`${name}-view`).hidden = name !== view;
  for (const link of $("views").children) markCurrent(link, link.hash === `#${view}`);
  document.title = view === "draw" ? "dtdask: draw examples" : "dtdask: review events";
  if (view === "draw") draw.show(about.manifest);
}

$("views").hidden = !about.review;
if (about.review) review.start(about.review, draw.openAt);
addEventListener("hashchange", showView);
showView();
