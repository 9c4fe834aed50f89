// Whether a workflow listens, and the control for that.

import {path, post} from "../../core/api.js";
import {may} from "../../core/session.js";
import {button} from "../../parts/actions.js";
import {icon} from "../../parts/icons.js";
import {badge} from "../../parts/values.js";

/** @param {Api.WorkflowView} workflow */
export function stateBadge({version, paused, suspended, held}) {
  if (suspended || paused) return [badge(suspended ? "suspended" : "paused"), held && badge("held")];
  if (held) return badge("held");
  return version ? badge("live") : badge("draft", "Not published");
}

/** @param {Api.WorkflowView} workflow */
export function pauseButton({name, version, paused}) {
  if (!version || !may("POST /v1/workflows/{workflow}/pause")) return null;
  return paused
    ? button([icon("runs"), "Resume"], () => post(path`/v1/workflows/${name}/resume`))
    : button([icon("pause"), "Pause"], () => post(path`/v1/workflows/${name}/pause`));
}
