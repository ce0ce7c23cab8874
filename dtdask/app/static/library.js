// The searchable list of videos, with a count of the rectangles on each.
import { $, address, ask, element, latestOnly, markCurrent, words } from "./page.js";

const state = { current: null, choose: null };

const load = latestOnly(async (isLatest, more = false) => {
  const offset = more ? $("videos").children.length : 0;
  const query = { search: $("search").value, marked: $("only-marked").checked ? "yes" : "", offset };
  const { total, videos } = await ask("videos", { query });
  if (!isLatest()) return;
  $("videos")[more ? "append" : "replaceChildren"](...videos.map(card));
  const left = total - $("videos").children.length;
  Object.assign($("more-videos"), { hidden: !left, textContent: `Show more of the other ${left.toLocaleString()}` });
});

function card({ number, name, marks }) {
  const picture = element("img", { loading: "lazy", alt: "", src: address(`videos/${number}/thumbnail`) });
  const badge = element("span", { className: "badge", hidden: !marks, title: "rectangles" }, marks);
  const text = element("span", { className: "quiet" }, words(name), " ", badge);
  const item = element("li", { value: number }, element("button", { className: "choice", onclick: () => state.choose(number) }, picture, text));
  markCurrent(item, number === state.current);
  return item;
}

export function showLibrary(choose) {
  state.choose = choose;
  return load();
}

export function showCurrent(number, marks) {
  state.current = number;
  for (const item of $("videos").children) {
    markCurrent(item, item.value === number);
    if (item.value === number) Object.assign(item.querySelector(".badge"), { hidden: !marks, textContent: marks });
  }
}

$("search").oninput = $("only-marked").onchange = () => load();
$("more-videos").onclick = () => load(true);
