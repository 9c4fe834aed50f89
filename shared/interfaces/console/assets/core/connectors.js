// What the server's connectors say about themselves. Forms, titles and drawings are made from it.

import {get} from "./api.js";

/** @type {Api.ConnectorsView} */
export let connectors = {connections: [], actions: [], sources: []};

/** They change only with the server's release, so they are asked for once. */
export async function loadConnectors() {
  if (!connectors.connections.length) connectors = await get("/v1/connectors");
}
