// Every change goes to the server in turn, under a key by which it can be undone. The history survives a reload.
import { $, ask, isTyping, tell } from "./page.js";

const STORAGE_KEY = `history ${location.search}`;
const history = JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? { undo: [], redo: [] };
let queue = Promise.resolve();
let waiting = 0;

// It fires `reverted` after an undo or a redo, with the server's answer and the `place` of the change.
export const changes = new EventTarget();

function inTurn(task) {
  waiting += 1;
  const done = queue.then(task).finally(() => {
    waiting -= 1;
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(history));
    showButtons();
  });
  queue = done.catch(() => {});
  return done;
}

function showButtons() {
  for (const direction of ["undo", "redo"]) $(direction).disabled = !history[direction].length;
}

export function save(path, change, name, place = {}) {
  const key = crypto.randomUUID();
  tell("Saving…");
  return inTurn(async () => {
    const answer = await ask(path, { change: { key, ...change } });
    history.undo.push({ key: change.key ?? key, name, place });
    history.redo = [];
    return answer;
  });
}

function revert(direction, opposite, verb) {
  return inTurn(async () => {
    const last = history[direction].at(-1);
    if (!last) return;
    const key = crypto.randomUUID();
    try {
      const answer = await ask("revert", { change: { key, reverted: last.key } });
      history[opposite].push({ ...history[direction].pop(), key });
      changes.dispatchEvent(new CustomEvent("reverted", { detail: { ...answer, ...last.place } }));
      tell(`${verb} ${last.name}.`);
    } catch (error) {
      if (error.isStale) history[direction].pop();
      tell(error.message, true);
    }
  });
}

export const undo = () => revert("undo", "redo", "Undid");
const redo = () => revert("redo", "undo", "Redid");

$("undo").onclick = undo;
$("redo").onclick = redo;
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (isTyping(event) || !(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key)) return;
  event.preventDefault();
  (key === "y" || event.shiftKey ? redo : undo)();
});
addEventListener("beforeunload", (event) => waiting && event.preventDefault());
showButtons();
