// The drawing view: one video, its rectangles, and the one that is being drawn or edited.
import { changes, save } from "./changes.js";
import { showCurrent, showLibrary } from "./library.js";
import { $, ask, clamp, element, isTyping, latestOnly, markCurrent, tell, words } from "./page.js";
import { drag, outline, showFrame, strip } from "./stage.js";

const FEWEST_FRAMES = 5;
const NO_BOX = { box: null, id: null, key: null };

// Everything that is not yet in the manifest, kept over a reload. `id` is that of the row that is being edited.
const draft = { video: 0, frame: 0, label: "", camera: null, first: 0, last: null, ...NO_BOX };
Object.assign(draft, JSON.parse(sessionStorage.getItem(location.search)));
let video = null;
let manifest = "";
let saving = null; // the key of the draft that is on its way
let playing = null;

export async function show(name) {
  manifest = name;
  await showLibrary(choose);
  open();
}

export function openAt({ video: number, region }) {
  if (!mayLeave()) return;
  Object.assign(draft, NO_BOX, { video: number, frame: region.start, first: region.start, last: region.stop - 1, camera: null });
  location.hash = "#draw";
}

const mayLeave = () => !draft.box || draft.key === saving || confirm("Discard the rectangle that is not saved?");
const drafted = () => ({ ...draft.box, label: draft.label, start: draft.first, stop: draft.last + 1 });
const goTo = (frame) => update({ frame: clamp(frame, 0, video.frames - 1) });

function choose(number) {
  if (number !== draft.video && mayLeave()) open({ video: number, frame: 0, first: 0, last: null, camera: null, ...NO_BOX });
}

const open = latestOnly(async (isLatest, changed = {}) => {
  if ("video" in changed) {
    video = null;
    for (const id of ["regions", "boxes", "preview", "video-name"]) $(id).replaceChildren();
    $("frame").removeAttribute("src");
  }
  update(changed);
  showCurrent(draft.video, video?.regions.length);
  const opened = await ask(`videos/${draft.video}`);
  if (isLatest()) take(opened);
});

function take(opened) {
  video = opened;
  Object.assign($("stage").style, { aspectRatio: `${video.width} / ${video.height}`, width: `min(100%, ${(66 * video.width) / video.height}vh)` });
  $("scrub").max = $("first").max = $("last").max = video.frames - 1;
  $("video-name").textContent = video.name;
  if (video.regions.length) draft.camera = null;
  showCurrent(draft.video, video.regions.length);
  listRegions();
  update({ last: draft.last ?? video.frames - 1 });
  showPreview();
}

function update(changed = {}) {
  Object.assign(draft, changed);
  sessionStorage.setItem(location.search, JSON.stringify(draft));
  for (const name of ["label", "first", "last", "camera"]) {
    if (document.activeElement !== $(name)) $(name).value = draft[name] ?? video?.[name] ?? "";
  }
  const isOrphan = draft.id && video && draft.key !== saving && !video.regions.some(({ id }) => id === draft.id);
  $("save").disabled = !draft.box || !video || draft.key === saving || isOrphan;
  $("save").textContent = draft.id ? "Save changes" : "Save";
  $("editor").className = draft.id ? "edited" : "";
  $("mode").textContent = isOrphan ? "This row was changed elsewhere: edit it again, or discard this" : draft.id ? "Editing a saved rectangle" : "New rectangle";
  $("size").textContent = draft.box ? `${draft.box.width} × ${draft.box.height} pixels` : "drag on the picture";
  if (video) showPicture();
}

// A change to the rectangle. It gets a new key, so that it is never taken for the one that was saved.
function edit(changed) {
  const isSaved = draft.key && draft.key === saving;
  update({ ...(isSaved ? NO_BOX : {}), ...changed, key: crypto.randomUUID() });
  if (draft.box) tell("Not saved yet.");
}

function showPicture() {
  $("scrub").value = draft.frame;
  const seconds = (video.seconds * draft.frame) / Math.max(1, video.frames - 1);
  $("position").textContent = `frame ${draft.frame} of 0–${video.frames - 1}, about ${seconds.toFixed(1)} s`;
  showFrame(draft.video, video, draft.frame);
  const visible = video.regions.filter((each) => each.id !== draft.id && each.start <= draft.frame && draft.frame < each.stop);
  const own = draft.box ? [outline(video, draft.box, draft.label, `box draft ${draft.id ? "edited" : ""}`)] : [];
  $("boxes").replaceChildren(...visible.map((region) => outline(video, region, region.label, "box")), ...own);
  video.regions.forEach(({ id }, place) => markCurrent($("regions").children[place], id === draft.id));
  const isNarrow = draft.box && Math.min(draft.box.width, draft.box.height) < video.block;
  const isBrief = draft.box && draft.last - draft.first + 1 < Math.min(FEWEST_FRAMES, video.frames);
  $("too-small").textContent = isNarrow || isBrief ? `Too small to train on well: aim for ${video.block} pixels each way and ${FEWEST_FRAMES} frames, or more.` : "";
}

function showPreview() {
  $("preview").replaceChildren(...(draft.box && video ? strip(draft.video, video, drafted(), goTo) : []));
}

function listRegions() {
  $("regions").replaceChildren(...video.regions.map((region) => {
    const { id, label, start, stop, ...box } = region;
    const reopen = () => {
      if (draft.id !== id && !mayLeave()) return;
      update({ id, label, box, first: start, last: stop - 1, frame: start, key: crypto.randomUUID() });
      showPreview();
    };
    // The second click of a double one would land on the row that moved up.
    const remove = (event) => event.detail < 2 && send({ id }, "the deletion", "Deleted.", () => draft.id === id && update(NO_BOX));
    const text = element("span", { className: "grows" }, element("b", {}, words(label)), ` frames ${start}–${stop - 1}`);
    const buttons = [element("button", { onclick: reopen }, "Edit"), element("button", { onclick: remove }, "Delete")];
    return element("li", {}, element("div", { className: "line" }, text, ...buttons), element("div", { className: "strip" }, ...strip(draft.video, video, region, goTo)));
  }));
  const counts = Object.entries(video.counts);
  $("classes").replaceChildren(...counts.map(([value]) => element("option", { value })));
  $("counts").replaceChildren(words(manifest), counts.length ? "" : ": empty", ...counts.flatMap(([name, count]) => [" · ", words(name), ` ${count}`]));
}

async function send(change, name, message, onSaved = () => {}) {
  const number = draft.video;
  try {
    const saved = await save(`videos/${number}/regions`, change, name, { video: number });
    onSaved();
    if (draft.video === number) take(saved);
    tell(draft.box ? `${message} The rectangle on the picture is not saved yet.` : message);
  } catch (error) {
    if (change.key === saving) saving = null;
    await (error.isStale ? open() : update());
    tell(error.message, true);
  }
}

function togglePlaying() {
  const turn = (playing = playing || !video ? null : { began: performance.now(), frame: draft.frame, video });
  $("play").textContent = playing ? "Pause" : "Play";
  const advance = (now) => {
    if (playing !== turn) return;
    if (!video || video.name !== turn.video.name || $("draw-view").hidden) return togglePlaying();
    const rate = (video.frames - 1) / (video.seconds || 1);
    const frame = (turn.frame + Math.floor((Math.max(0, now - turn.began) * rate) / 1000)) % video.frames;
    if (frame !== draft.frame) goTo(frame);
    requestAnimationFrame(advance);
  };
  if (playing) requestAnimationFrame(advance);
}

changes.addEventListener("reverted", ({ detail }) => {
  if (detail.video !== undefined && detail.video !== draft.video && !draft.box) choose(detail.video);
  else if (video) open();
});
$("stage").onpointerdown = (down) => {
  // A drag beside the rectangle starts a new one, and never replaces the row that was being edited.
  if (video && down.button === 0) drag(down, video, draft.box, (box, isNew) => edit(isNew ? { box, id: null } : { box }), showPreview);
};
$("editor").onsubmit = (event) => {
  event.preventDefault();
  if ($("save").disabled) return;
  const key = (saving = draft.key);
  const change = { key, id: draft.id, region: drafted(), camera: $("camera").value };
  update();
  send(change, draft.id ? "the edit" : "the new rectangle", "Saved.", () => draft.key === key && update(NO_BOX));
};
$("camera").onchange = () => {
  update({ camera: $("camera").value });
  if (video?.regions.length) send({ camera: draft.camera }, "the camera", "The camera is saved for all of this video's rectangles.");
};
$("label").oninput = () => edit({ label: $("label").value });
for (const name of ["first", "last"]) {
  const set = (frame) => (edit({ [name]: frame }), showPreview());
  $(name).oninput = () => set($(name).valueAsNumber || 0);
  $(`${name}-here`).onclick = () => set(draft.frame);
}
$("discard").onclick = () => (update(NO_BOX), showPreview(), tell(""));
$("scrub").oninput = () => video && goTo($("scrub").valueAsNumber);
$("play").onclick = togglePlaying;
addEventListener("keydown", (event) => {
  if ($("draw-view").hidden || !video || isTyping(event)) return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) goTo(draft.frame + step);
  else if (event.key === " " && !event.target.matches("button, input[type=checkbox]")) togglePlaying();
  else return;
  event.preventDefault();
});
