// node token_proxy.mjs PORT TOKEN
// The conformance suite sends no token. This adds one, changes nothing else, and prints its port.

import http from "node:http";

const [port, token] = process.argv.slice(2);

const proxy = http.createServer((request, response) => {
  const headers = [...request.rawHeaders, "Authorization", `Bearer ${token}`];
  const target = { host: "127.0.0.1", port, method: request.method, path: request.url };
  const onward = http.request({ ...target, headers, agent: false }, (reply) => {
    response.writeHead(reply.statusCode, reply.rawHeaders).flushHeaders();
    reply.pipe(response);
  });
  onward.on("error", () => response.destroy());
  response.on("close", () => onward.destroy());
  request.pipe(onward);
});
proxy.listen(0, "127.0.0.1", () => console.log(proxy.address().port));
