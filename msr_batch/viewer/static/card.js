// The card of what is selected: an object, or a bare place.

import {$, all, ask, element, on, state, tell} from "./page.js"
import {goTo} from "./map.js"

const ORIGINS = {drawn: "Drawn in a review", missed: "A label that was missed", false_alarms: "A false alarm"}
const VERDICTS = {right: "Right", wrong: "Wrong", relabelled: "Another class", drawn: "Replaced by a drawn box"}

export const canJudge = () => ["detections", "drawn"].includes(state.selected?.layer)

export function select(object) {
  state.selected = object
  tell("selection")
}

export async function visit({layer, number}) {
  const object = await ask("object", {layer, number})
  goTo(object.box)
  select(object)
}

function copier(text) {
  const button = element("button", {}, "Copy")
  button.onclick = async () => {
    await navigator.clipboard.writeText(text)
    button.textContent = "Copied"
  }
  return button
}

on("selection", () => {
  const object = state.selected
  $("#card").hidden = !object
  if (!object) return
  $("#card-title").textContent = object.label ?? "This place"
  $("#card-colour").style.background = object.colour ?? "#fff"
  const facts = [
    ["Score", object.score?.toFixed(3)],
    ["Origin", ORIGINS[object.layer]],
    ["Verdict", VERDICTS[object.verdict]],
    ["Detected as", object.verdict === "relabelled" && object.detected],
    ["Size", object.size],
    ["File", object.file],
    ...object.coordinates.map(([name, text]) => [name, text, copier(text)]),
  ]
  const rows = facts.filter(([, text]) => text).map(([name, ...value]) => [element("dt", {}, name), element("dd", {}, ...value)])
  $("#facts").replaceChildren(...rows.flat())
  $("#verdicts").hidden = !canJudge()
  for (const button of all("[data-kind]")) {
    button.setAttribute("aria-pressed", button.dataset.kind === object.verdict)
    button.disabled = button.dataset.kind === "withdrawn" ? !object.verdict && object.layer !== "drawn" : object.layer === "drawn"
  }
})

$("#close").onclick = () => select(null)
