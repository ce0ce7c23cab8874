// The list of events, the one that is playing, and the keys that judge it.
import { changes, save, undo } from "./changes.js";
import { $, address, ask, element, isTyping, latestOnly, markCurrent, request, tell, words } from "./page.js";
import { showTimeline } from "./timeline.js";

const list = { events: [], current: 0, total: 0, judged: 0, more: 0, when: "" };
const clips = new Map(); // by event: the last few, and the next, so that it plays at once
const keys = new Map();
let colours = new Map();

export function start(about, openDrawing) {
  colours = new Map(about.classes);
  const { label, camera } = $("filters").elements;
  label.append(...[...colours.keys()].map((name) => new Option(name, name)));
  camera.append(...about.cameras.map((name) => new Option(name, name)));
  $("commands").textContent = about.next.join("\n");
  addVerdict("t", "True", "true");
  addVerdict("f", "False", "false");
  [...colours.keys()].slice(0, 9).forEach((name, place) => addVerdict(`${place + 1}`, name, name));
  $("to-drawing").onclick = () => current() && ask(`events/${current().number}`).then(openDrawing, (error) => tell(error.message, true));
  load();
}

const current = () => list.events[list.current];

function addVerdict(key, name, verdict) {
  keys.set(key, () => judge(verdict));
  $("verdicts").append(element("button", { onclick: keys.get(key) }, element("kbd", {}, key.toUpperCase()), words(name)));
}

const load = latestOnly(async (isLatest, more = false) => {
  const filters = Object.fromEntries([...new FormData($("filters"))].filter(([, value]) => value));
  const offset = more ? list.events.at(-1).number + 1 : 0;
  const found = await ask("events", { query: { ...filters, when: list.when, offset } });
  if (!isLatest()) return;
  list.more = found.more;
  if (!more) {
    Object.assign(list, { events: [], total: found.total, judged: found.judged });
    $("events").replaceChildren();
    showTimeline(found.timeline, colours, list.when, chooseTime);
  }
  $("events").append(...found.events.map((event) => card(event, list.events.push(event) - 1)));
  Object.assign($("more-events"), { hidden: !list.more, textContent: `Show more of the other ${list.more.toLocaleString()}` });
  Object.assign($("all-times"), { hidden: !list.when, textContent: `${list.when.replace("T", ", hour ")} ✕` });
  select(more ? list.current : Math.max(0, list.events.findIndex((event) => !event.verdict)));
});

function chooseTime(camera, when) {
  $("filters").elements.camera.value = camera;
  $("day").value = when.slice(0, 10);
  list.when = when;
  load();
}

function describe(event) {
  const seconds = (event.stop_time - event.start_time).toFixed(0);
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = colours.get(event.label);
  const time = event.begin ? event.begin.slice(0, 19).replace("T", " ") : `from ${event.start_time.toFixed(1)} s`;
  return [
    swatch, element("b", {}, words(event.label)), ` ${Math.floor(100 * event.confidence)}% `,
    ...(event.verdict ? [element("span", { className: "badge" }, words(event.verdict))] : []),
    element("div", { className: "quiet" }, words(event.begin ? event.camera : event.path), `, ${time}, for ${seconds} s`),
  ];
}

function card(event, place) {
  const picture = element("img", { loading: "lazy", alt: "", src: address(`events/${event.number}/thumbnail`) });
  event.text = element("div", {}, ...describe(event));
  event.item = element("li", {}, element("button", { className: "choice", onclick: () => select(place) }, picture, event.text));
  return event.item;
}

function select(place) {
  if (list.events.length && !list.events[place]) return;
  list.current = place;
  list.events.forEach((event, own) => markCurrent(event.item, own === place));
  if (matchMedia("(min-width: 1000px)").matches) current()?.item.scrollIntoView({ block: "nearest" });
  showCurrent();
  play();
  if (list.more && place > list.events.length - 10) load(true);
}

function showCurrent() {
  $("tally").textContent = `${list.total.toLocaleString()} event${list.total === 1 ? "" : "s"}, ${list.judged.toLocaleString()} judged`;
  $("about-event").replaceChildren(...(current() ? describe(current()) : ["No event matches."]));
  if (list.judged && list.judged === list.total) $("next").open = true;
}

function clipOf({ number }) {
  if (!clips.has(number)) {
    const clip = request(`events/${number}/clip`).then((response) => response.blob());
    clips.set(number, clip);
    clip.catch(() => clips.delete(number));
  }
  if (clips.size > 20) clips.delete(clips.keys().find((other) => other !== number));
  return clips.get(number);
}

const play = latestOnly(async (isLatest) => {
  const [event, following] = list.events.slice(list.current);
  URL.revokeObjectURL($("player").src);
  $("player").removeAttribute("src");
  $("player").poster = event ? address(`events/${event.number}/thumbnail`) : "";
  $("player").load();
  if (!event) return;
  const clip = await clipOf(event);
  if (!isLatest()) return;
  $("player").src = URL.createObjectURL(clip);
  if (following) clipOf(following);
});

function setVerdict(event, verdict) {
  list.judged += Boolean(verdict) - Boolean(event.verdict);
  event.verdict = verdict;
  event.text.replaceChildren(...describe(event));
  showCurrent();
}

// The next event plays at once. The verdict shows only when it is saved, and a failure brings its event back.
async function judge(verdict) {
  const event = current();
  if (!event) return;
  select(list.current + 1);
  try {
    const { warning } = await save(`events/${event.number}/verdict`, { verdict }, `the verdict “${verdict}”`);
    setVerdict(event, verdict);
    tell(warning || `Saved as ${verdict}.`, Boolean(warning));
  } catch (error) {
    select(list.events.indexOf(event));
    tell(error.message, true);
  }
}

changes.addEventListener("reverted", ({ detail }) => {
  const place = list.events.findIndex((event) => event.number === detail.event);
  if (place >= 0) {
    setVerdict(list.events[place], detail.verdict);
    select(place);
  } else if (detail.event !== undefined) load();
});

keys.set("u", undo).set("c", () => $("class-name").focus());
for (const [step, names] of [[1, ["j", "arrowdown", "arrowright"]], [-1, ["k", "arrowup", "arrowleft"]]]) {
  for (const name of names) keys.set(name, () => select(list.current + step));
}
addEventListener("keydown", (event) => {
  const action = keys.get(event.key.toLowerCase());
  if (!action || $("review-view").hidden || isTyping(event) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) action(); // a key that is held must not judge unseen events
});
$("filters").onchange = (event) => {
  if (event.target === $("day")) list.when = $("day").value;
  else event.target.blur(); // so that the next key judges, and does not change the filter
  load();
};
$("filters").onsubmit = (event) => event.preventDefault();
$("all-times").onclick = () => chooseTime("", list.when.includes("T") ? list.when.slice(0, 10) : "");
$("more-events").onclick = () => load(true);
$("new-class").onsubmit = (event) => {
  event.preventDefault();
  if ($("class-name").value.trim()) judge($("class-name").value.trim());
  $("class-name").blur();
};
