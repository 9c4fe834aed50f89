// The outside service that workflows call. Each path fails until it is mended.

import {once} from "node:events";
import {createServer} from "node:http";

export const MARKUP = `<img src=x onerror=alert(1)><b id=injected>bold</b>&amp;`;

export async function startService() {
  /** @type {Set<string | undefined>} */
  const mended = new Set();
  /** @type {string | undefined} */
  let authorization;
  const server = createServer((request, response) => {
    authorization = request.headers.authorization;
    const failure = request.url === "/broken" ? 500 : request.url?.startsWith("/unavailable") ? 503 : 400;
    if (mended.has(request.url)) response.writeHead(200, {"Content-Type": "application/json"}).end("[]");
    else response.writeHead(failure, {"Content-Type": "text/html"}).end(MARKUP);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const {port} = /** @type {import("node:net").AddressInfo} */ (server.address());
  return {
    url: `http://127.0.0.1:${port}`,
    /** @param {string} path */
    mend: (path) => mended.add(path),
    /** The header of the last request. */
    authorization: () => authorization,
    stop: () => server.close().closeAllConnections(),
  };
}
