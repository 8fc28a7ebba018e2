// Verdicts, the queues, drawing, and what the random sample shows.

import {$, all, ask, complain, count, on, oneAtATime, percent, run, state, tell} from "./page.js"
import {boxOf, goTo, map} from "./map.js"
import {canJudge, select, visit} from "./card.js"
import {setFilter, shownLayers} from "./panels.js"

const QUEUES = {
  null: "Choose a queue to step through the detections that pass the filters, or click any one on the map.",
  unsure: "The lowest scores come first. Each verdict is saved at once.",
  random: "Judge each in turn. None can be skipped, so that the sample stays fair.",
}
let queue = null, current = null, trail = [], skipped = [], isBusy = false

function setQueue(name, words = QUEUES[name]) {
  if (name !== queue) [current, trail, skipped] = [null, [], []]
  queue = name
  for (const button of all("[data-queue]")) button.setAttribute("aria-pressed", button.dataset.queue === name)
  $("#queue-words").textContent = words
}

// A key that is pressed while the last is being answered would judge what nobody has seen.
async function alone(action) {
  if (isBusy) return
  isBusy = true
  complain("")
  try {
    await action()
  } finally {
    isBusy = false
  }
}

async function advance() {
  const object = await ask("next", {queue, chosen: state.filter, skipped})
  if (current && current.number !== object?.number) trail.push(current)
  current = object
  if (!object) return setQueue(queue, "None is left in this queue.")
  setQueue(queue)
  goTo(object.box)
  select(object)
}

const judge = (kind, label) => canJudge() && alone(async () => {
  const {layer, number} = state.selected
  select(await save("judge", {layer, number, kind, label}))
  const isQueued = layer === "detections" && number === current?.number
  if (isQueued && kind !== "withdrawn") await advance()
})

async function save(question, values) {
  const object = await ask(question, values).catch((error) => {
    throw new Error(`that was NOT saved: ${error.message}`)
  })
  tell("verdict")
  return object
}

const next = () => queue && alone(() => {
  if (current) skipped.push(current.number)
  return advance()
})

const back = () => trail.length && alone(() => {
  current = trail.pop()
  skipped = skipped.filter((number) => number !== current.number)
  return visit(current)
})

for (const button of all("[data-queue]")) {
  button.onclick = () => alone(() => { setQueue(button.dataset.queue); return advance() })
}
for (const button of all("[data-kind]")) button.onclick = () => judge(button.dataset.kind)
$("#other-class").onkeydown = ({key, target}) => {
  if (key !== "Enter" || !target.value.trim()) return
  judge("relabelled", target.value)
  target.value = ""
  target.blur()
}

// Drawing

let isDrawing = false, corner = null, lastDrawn = 0
const draft = L.rectangle([[0, 0], [0, 0]], {color: "#fff", weight: 2, fillOpacity: 0.1, interactive: false})

function setDrawing(wanted) {
  [isDrawing, corner] = [wanted, null]
  draft.remove()
  wanted ? map.dragging.disable() : map.dragging.enable()
  $("#map").classList.toggle("drawing", wanted)
  $("#draw").setAttribute("aria-pressed", wanted)
  $("#draw-class").hidden = !wanted
  $("#draw-class").value ||= state.classes[0]?.name ?? ""
}

const dragged = (event) => L.latLngBounds(corner, map.mouseEventToLatLng(event))
$("#draw").onclick = () => setDrawing(!isDrawing)
$("#map").addEventListener("pointerdown", (event) => {
  if (isDrawing && !event.button && !event.target.closest(".leaflet-control")) corner = map.mouseEventToLatLng(event)
})
window.addEventListener("pointermove", (event) => corner && draft.setBounds(dragged(event)).addTo(map))
window.addEventListener("pointerup", async (event) => {
  if (!corner) return
  const box = boxOf(dragged(event))
  lastDrawn = event.timeStamp
  setDrawing(Math.min(box[2] - box[0], box[3] - box[1]) * 2 ** map.getZoom() < 3)  // a mere click draws nothing
  if (isDrawing) return
  complain("")
  select(await save("draw", {box, label: $("#draw-class").value}))
})

map.on("click", async ({latlng, originalEvent}) => {
  if (isDrawing || originalEvent.timeStamp - lastDrawn < 50) return
  const shown = shownLayers().filter((name) => !["searched", "saliency"].includes(name))
  const layers = shown.includes("detections") ? [...shown, "drawn"] : shown
  select(await ask("at", {x: latlng.lng, y: latlng.lat, reach: 6 / 2 ** map.getZoom(), layers, chosen: state.filter}))
})

// Keys

const KEYS = {
  r: () => judge("right"),
  w: () => judge("wrong"),
  u: () => judge("withdrawn"),
  c: () => $("#other-class").focus(),
  n: next,
  b: back,
  d: () => setDrawing(!isDrawing),
  h: () => $("[name=detections]").click(),
}

window.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("select, input:not([type=checkbox], [type=range])")
  if (event.key === "Escape") {
    if (isTyping) event.target.blur()
    else if (isDrawing) setDrawing(false)
    else { setQueue(null); select(null); complain("") }
  }
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return
  const row = /^[1-9]$/.test(event.key) && all("#classes tr:not([hidden]) label")[event.key - 1]
  const action = row ? () => judge("relabelled", row.title) : KEYS[event.key.toLowerCase()]
  if (!action) return
  event.preventDefault()
  event.stopPropagation()  // Leaflet takes 6 for a minus
  action()
}, true)

// Figures

function showPrecision({precision, threshold, sample, population, needed}) {
  const among = `${count(population)} detections${state.filter.hidden.length || "min_score" in state.filter ? " that pass the filters" : ""}`
  $("#precision").textContent = precision ? percent(precision.estimate) : ""
  $("#precision-words").textContent = !population ? "There are no detections to judge."
    : !precision ? `Judge ${needed[0] - sample} more of the random sample to learn what share of the ${among} is right.`
    : sample === population ? `of the ${among} are right. All have been judged.`
    : `of the ${among} are right, going by a random ${count(sample)}. The 95% interval is `
      + `${percent(precision.lower, Math.floor)} to ${percent(precision.upper, Math.ceil)}. Missed objects do not count.`
  const raises = threshold && threshold.precision > precision.estimate
  $("#threshold-words").textContent = raises
    ? `Suggested threshold: ${threshold.score.toFixed(2)}. In the sample, it raises precision to ${percent(threshold.precision)} `
      + `and keeps ${percent(threshold.kept)} of the right detections.`
    : threshold ? "No higher threshold would do better on the sample."
    : precision && sample < needed[1] && population >= needed[1] ? `Judge ${needed[1] - sample} more for a suggested threshold.` : ""
  $("#use-threshold").hidden = !raises
  if (!raises) return
  $("#use-threshold").textContent = `Show scores from ${threshold.score.toFixed(2)}`
  $("#use-threshold").onclick = () => setFilter(threshold.score)
}

on("verdict filter tab", oneAtATime(async () => {
  if (state.tab !== "review") return
  const progress = await ask("progress", {chosen: state.filter}), {right, wrong, relabelled, drawn} = progress.counts
  $("#counts").textContent = `${count(right)} right, ${count(wrong)} wrong, ${count(relabelled)} of another class, `
    + `${count(drawn)} drawn. msr-batch export applies them.`
  showPrecision(progress)
}))

if (run.unmatched) $("#unmatched").textContent = `${count(run.unmatched)} from an earlier run match nothing in this one. They are kept.`
setQueue(null)
