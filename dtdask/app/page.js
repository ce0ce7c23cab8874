const $ = (id) => document.getElementById(id);
const withToken = (path) => path + location.search;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Everything that is not yet in the manifest, kept over a reload. `box` is the rectangle being drawn or edited.
const draft = { video: 0, frame: 0, label: "", group: "", first: 0, last: null, box: null, id: null };
Object.assign(draft, JSON.parse(sessionStorage.getItem(location.search) ?? "{}"));
let video = null;
let manifest = "";

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function tell(text, isProblem = false) {
  Object.assign($("status"), { textContent: text, className: isProblem ? "problem" : "" });
}

async function ask(path, change) {
  const request = change && { method: "POST", body: JSON.stringify(change) };
  const response = await fetch(withToken(path), request).catch(() => {
    throw new Error("The server has stopped. Saved rectangles are safe; this one was not saved.");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { isStale: response.status === 409 });
  return response.json();
}

const frameAddress = (frame) => withToken(`videos/${draft.video}/frames/${frame}`);

function update(changes = {}) {
  Object.assign(draft, changes);
  sessionStorage.setItem(location.search, JSON.stringify(draft));
  for (const name of ["label", "group", "first", "last"]) {
    if (document.activeElement !== $(name)) $(name).value = draft[name] ?? "";
  }
  $("save").disabled = !draft.box || !video;
  $("size").textContent = draft.box ? `${draft.box.width} × ${draft.box.height} pixels` : "drag on the picture";
  if (!video) return;
  $("scrub").value = draft.frame;
  const seconds = (video.seconds * draft.frame) / Math.max(1, video.frames - 1);
  $("position").textContent = `frame ${draft.frame} of 0–${video.frames - 1}, about ${seconds.toFixed(1)} s`;
  showFrame();
  const visible = video.regions.filter((r) => r.id !== draft.id && r.start <= draft.frame && draft.frame < r.stop);
  const outlines = visible.map((region) => outline(region, region.label, "box"));
  $("boxes").replaceChildren(...outlines, ...(draft.box ? [outline(draft.box, draft.label, "box draft")] : []));
}

// One frame is fetched at a time, so that fast scrubbing builds no queue.
function showFrame() {
  if (video && $("frame").complete && $("frame").getAttribute("src") !== frameAddress(draft.frame)) {
    $("frame").src = frameAddress(draft.frame);
  }
}

function outline(box, label, className) {
  const made = element("div", { className }, element("span", { textContent: label }));
  for (const [side, whole] of [["top", "height"], ["height", "height"], ["left", "width"], ["width", "width"]]) {
    made.style[side] = `${(100 * box[side]) / video[whole]}%`;
  }
  return made;
}

// The rectangle, with some of its surroundings, at its first, middle and last frame.
function strip(region) {
  const { width: videoWidth } = video;
  return [region.start, Math.floor((region.start + region.stop - 1) / 2), region.stop - 1].map((wanted) => {
    const frame = clamp(wanted, 0, video.frames - 1);
    const canvas = element("canvas", { width: 160, height: 120, title: `frame ${frame}`, onclick: () => update({ frame }) });
    const image = element("img", { src: frameAddress(frame) });
    image.onload = () => {
      const context = canvas.getContext("2d");
      const zoom = 0.75 * Math.min(canvas.width / region.width, canvas.height / region.height);
      context.translate(canvas.width / 2, canvas.height / 2);
      context.scale(zoom, zoom);
      context.translate(-region.left - region.width / 2, -region.top - region.height / 2);
      context.drawImage(image, 0, 0, videoWidth, (videoWidth * image.height) / image.width);
      Object.assign(context, { strokeStyle: "#f0e442", lineWidth: 2 / zoom });
      context.strokeRect(region.left, region.top, region.width, region.height);
    };
    return canvas;
  });
}

const drafted = () => ({ ...draft.box, label: draft.label, group: draft.group, start: draft.first, stop: draft.last + 1 });

function edit(changes) {
  update(changes);
  $("preview").replaceChildren(...(draft.box && video ? strip(drafted()) : []));
}

function listRegions() {
  $("regions").replaceChildren(...video.regions.map((region) => {
    const { id, label, group, start, stop, ...box } = region;
    const about = ` frames ${start}–${stop - 1}${group ? `, ${group}` : ""}`;
    const reopen = () => edit({ id, label, group, box, first: start, last: stop - 1, frame: start });
    return element("li", {},
      element("div", { className: "line" },
        element("span", {}, element("b", { textContent: label }), about),
        element("button", { textContent: "Edit", onclick: reopen }),
        element("button", { textContent: "Delete", onclick: () => remove(region) })),
      element("div", { className: "strip" }, ...strip(region)));
  }));
  const counts = Object.entries(video.counts);
  $("classes").replaceChildren(...counts.map(([value]) => element("option", { value })));
  $("counts").textContent = `${manifest}: ${counts.map(([name, count]) => `${name} ${count}`).join(", ") || "empty"}`;
}

async function send(change, message, changes) {
  $("save").disabled = true;
  try {
    video = await ask(`videos/${draft.video}/regions`, change);
    listRegions();
    edit(changes);
    tell(message);
  } catch (error) {
    if (error.isStale) await open(draft.video, { id: null });
    update();
    tell(error.message, true);
  }
}

// A deleted rectangle comes back as the draft, so that Save undoes the deletion.
function remove({ id, label, group, start, stop, ...box }) {
  const restored = draft.box && draft.id !== id ? {} : { id: null, label, group, box, first: start, last: stop - 1 };
  return send({ id }, restored.box ? "Deleted. Save would bring it back." : "Deleted.", restored);
}

async function open(number, changes = {}) {
  video = null;
  $("video").value = number;
  for (const id of ["regions", "boxes", "preview"]) $(id).replaceChildren();
  $("frame").removeAttribute("src");
  update({ video: number, ...changes });
  tell("Reading…");
  try {
    const opened = await ask(`videos/${number}`);
    if (draft.video !== number) return;
    video = opened;
  } catch (error) {
    return tell(error.message, true);
  }
  Object.assign($("stage").style, {
    aspectRatio: `${video.width} / ${video.height}`,
    width: `min(100%, ${(72 * video.width) / video.height}vh)`,
  });
  $("scrub").max = $("first").max = $("last").max = video.frames - 1;
  listRegions();
  edit({ last: draft.last ?? video.frames - 1, group: draft.group || (video.regions.at(-1)?.group ?? "") });
  tell("");
}

function pixelAt(event) {
  const area = $("stage").getBoundingClientRect();
  return [
    clamp(Math.round(((event.clientY - area.top) / area.height) * video.height), 0, video.height),
    clamp(Math.round(((event.clientX - area.left) / area.width) * video.width), 0, video.width),
  ];
}

$("stage").onpointerdown = (down) => {
  if (!video || down.button !== 0) return;
  const [y, x] = pixelAt(down);
  $("stage").setPointerCapture(down.pointerId);
  $("stage").onpointermove = (move) => {
    const [toY, toX] = pixelAt(move);
    const box = { top: Math.min(y, toY), left: Math.min(x, toX), height: Math.abs(toY - y), width: Math.abs(toX - x) };
    if (box.height && box.width) update({ box });
  };
};
$("stage").onlostpointercapture = () => {
  $("stage").onpointermove = null;
  edit();
};
$("frame").onload = $("frame").onerror = showFrame;
$("scrub").oninput = () => update({ frame: $("scrub").valueAsNumber });
$("video").onchange = () => {
  if (draft.box && !confirm("Discard the rectangle that is not saved?")) $("video").value = draft.video;
  else open(Number($("video").value), { frame: 0, first: 0, last: null, box: null, id: null, group: "" });
};
for (const name of ["label", "group"]) $(name).oninput = () => update({ [name]: $(name).value });
for (const name of ["first", "last"]) {
  $(name).oninput = () => edit({ [name]: $(name).valueAsNumber || 0 });
  $(`${name}-here`).onclick = () => edit({ [name]: draft.frame });
}
$("discard").onclick = () => edit({ box: null, id: null });
$("editor").onsubmit = (event) => {
  event.preventDefault();
  if (draft.box) send({ id: draft.id ?? undefined, region: drafted() }, "Saved.", { box: null, id: null });
};

const corpus = await ask("videos");
manifest = corpus.manifest;
corpus.names.forEach((name, value) => $("video").append(element("option", { value, textContent: name })));
open(draft.video);
