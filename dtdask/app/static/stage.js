// The picture: its frames, the outlines on it, and the dragging that draws, moves and resizes a rectangle.
import { $, address, clamp, element, request, words } from "./page.js";

const CORNERS = ["top left", "top right", "bottom left", "bottom right"];
const SHORTEST_DRAG = 4; // pixels of the screen; a slip of the hand makes no sliver
let shown = null;
let wanted = null;
let isFetching = false;

// One frame is fetched at a time, so that fast scrubbing builds no queue.
export async function showFrame(number, video, frame) {
  wanted = `videos/${number}/frames/${frame}`;
  if (isFetching) return;
  isFetching = true;
  while (shown !== wanted) {
    shown = wanted;
    try {
      const response = await request(shown);
      const damage = decodeURIComponent(response.headers.get("X-Damage"));
      const picture = URL.createObjectURL(await response.blob());
      URL.revokeObjectURL($("frame").src);
      $("frame").src = picture;
      $("damage").textContent = damage ? `This frame is damaged: ${damage}.` : video.damage && `Frames are missing: ${video.damage}.`;
    } catch (error) {
      $("frame").removeAttribute("src");
      $("damage").textContent = error.message;
    }
  }
  isFetching = false;
}

export function outline(video, box, label, className) {
  const handles = className.includes("draft") ? CORNERS.map(handle) : [];
  const made = element("div", { className }, words(label), ...handles);
  for (const [side, whole] of [["top", "height"], ["height", "height"], ["left", "width"], ["width", "width"]]) {
    made.style[side] = `${(100 * box[side]) / video[whole]}%`;
  }
  return made;
}

function handle(corner) {
  const made = element("span", { className: "handle" });
  made.dataset.corner = corner;
  return made;
}

// The rectangle, with some of its surroundings, at its first, middle and last frame.
export function strip(number, video, region, goTo) {
  return [region.start, Math.floor((region.start + region.stop - 1) / 2), region.stop - 1].map((each) => {
    const frame = clamp(each, 0, video.frames - 1);
    const canvas = element("canvas", { width: 160, height: 120, title: `frame ${frame}`, onclick: () => goTo(frame) });
    const image = element("img", { src: address(`videos/${number}/frames/${frame}`) });
    image.onload = () => {
      const context = canvas.getContext("2d");
      const zoom = 0.75 * Math.min(canvas.width / region.width, canvas.height / region.height);
      context.translate(canvas.width / 2, canvas.height / 2);
      context.scale(zoom, zoom);
      context.translate(-region.left - region.width / 2, -region.top - region.height / 2);
      context.drawImage(image, 0, 0, video.width, video.height);
      Object.assign(context, { strokeStyle: "#f0e442", lineWidth: 2 / zoom });
      context.strokeRect(region.left, region.top, region.width, region.height);
    };
    return canvas;
  });
}

function pixelAt(event, video) {
  const area = $("stage").getBoundingClientRect();
  return [
    clamp(Math.round(((event.clientY - area.top) / area.height) * video.height), 0, video.height),
    clamp(Math.round(((event.clientX - area.left) / area.width) * video.width), 0, video.width),
  ];
}

const between = ([y, x], [toY, toX]) =>
  ({ top: Math.min(y, toY), left: Math.min(x, toX), height: Math.abs(toY - y), width: Math.abs(toX - x) });

// Calls `onChange` with the rectangle as the pointer moves, and with whether it is a new one.
export function drag(down, video, box, onChange, onEnd) {
  const from = pixelAt(down, video);
  const { corner } = down.target.dataset;
  const isNew = !down.target.closest(".draft");
  let reshape = (to) => between(from, to);
  if (corner) {
    const opposite = [box.top + (corner.startsWith("top") ? box.height : 0), box.left + (corner.endsWith("left") ? box.width : 0)];
    reshape = (to) => between(opposite, to);
  } else if (!isNew) {
    reshape = ([y, x]) => ({
      ...box,
      top: clamp(box.top + y - from[0], 0, video.height - box.height),
      left: clamp(box.left + x - from[1], 0, video.width - box.width),
    });
  }
  $("stage").setPointerCapture(down.pointerId);
  $("stage").onpointermove = (move) => {
    const changed = reshape(pixelAt(move, video));
    const shortest = (SHORTEST_DRAG * video.width) / $("stage").clientWidth;
    if (changed.height >= shortest && changed.width >= shortest) onChange(changed, isNew);
  };
  $("stage").onlostpointercapture = () => {
    $("stage").onpointermove = null;
    onEnd();
  };
}
