// node every_tool.mjs CLIENT SERVER_JSON
// Uses all that the server lists, with success and with an error. The clients themselves check
// results against each tool's outputSchema.

import assert from "node:assert/strict";

import { connect } from "./connect.mjs";

const { client, callTool } = await connect(process.argv[2], JSON.parse(process.argv[3]));
const succeeded = new Set();
const resourcesRead = new Set();
const TEXT = '---\ntitle: "Çay saati"\ndate: 2026-03-15\n---\n\nİnce belli bardakta içilir.\n';

async function call(name, args, options) {
  const reply = await callTool({ name, arguments: args }, options);
  assert.deepEqual(JSON.parse(reply.content[0].text), reply.structuredContent);
  assert.equal(Boolean(reply.isError), "error" in reply.structuredContent);
  if (!reply.isError) succeeded.add(name);
  return reply;
}

async function ok(name, args = {}, options = {}) {
  const reply = await call(name, args, options);
  assert.ok(!reply.isError, reply.content[0].text);
  return reply.structuredContent;
}

async function refused(code, name, args) {
  assert.equal((await call(name, args)).structuredContent.error, code);
}

async function build() {
  let run = (await call("trigger_build_preview", {})).structuredContent;
  while (["queued", "running"].includes(run.status)) {
    run = (await call("get_build_result", { id: run.id })).structuredContent;
  }
  return run;
}

async function read(listed, uri = listed) {
  const { contents } = await client.readResource({ uri });
  resourcesRead.add(listed);
  return [JSON.parse(contents[0].text), contents[1]?.blob];
}

async function readTheSite() {
  const [{ path }] = (await ok("get_post_list", { locale: "en" })).posts;
  const file = await ok("read_file", { path });
  assert.deepEqual((await read("content://files/{+path}", `content://files/${path}`))[0], file);
  assert.deepEqual((await read("content://posts/list"))[0], await ok("get_post_list", { draft: false }));
  assert.deepEqual((await read("metrics://pagespeed/latest"))[0], await ok("get_pagespeed"));
  assert.deepEqual((await read("metrics://logs/summary"))[0], await ok("get_log_summary"));
  assert.ok((await ok("search_posts", { query: "cabbage" })).matches.length);
  const { matches } = await ok("check_duplicate", { title: "Again", content: file.content });
  assert.equal(matches[0].relation, "copy");

  const { entries } = await ok("list_files", { path: "public/images" });
  const picture = entries.find((entry) => entry.path.endsWith(".png")).path;
  const image = (await call("read_file", { path: picture })).content[1];
  assert.equal(image.mimeType, "image/png");
  assert.equal((await read("content://files/{+path}", `content://files/${picture}`))[1], image.data);
  return file;
}

async function draftAndPreview() {
  const draft = { slug: "cay", locale: "tr" };
  await refused("INVALID_FRONT_MATTER", "save_blog_draft", { ...draft, content: "---\n[\n---\n" });
  await ok("save_blog_draft", { ...draft, content: `${TEXT}\n{{< no-such-shortcode >}}\n` });
  assert.equal((await build()).error, "BUILD_FAILED");
  await ok("save_blog_draft", { ...draft, content: TEXT });
  const { id, drafts } = await build();
  assert.match((await ok("read_preview", { id, path: drafts[0].page })).content, /İnce belli/);
  assert.ok((await ok("read_preview", { id, path: "tr" })).entries.length);
  assert.deepEqual((await read("builds://{id}", `builds://${id}`))[0], await ok("get_build_result", { id }));
  assert.equal((await ok("request_review", draft)).notified, false);
  assert.equal((await ok("discard_draft", draft)).discarded, true);
}

async function edit({ path, content, sha256 }) {
  const change = { path, content: `${content}\nOne more line.\n` };
  await refused("CONFLICT", "propose_edit", { ...change, baseSha256: "0".repeat(64) });
  assert.equal((await ok("propose_edit", { ...change, baseSha256: sha256 })).state, "waiting");
  await ok("discard_draft", { slug: path.match(/([^/]+)\.md$/)[1], locale: "en" });
}

async function watchAndCancel() {
  const steps = [];
  const onprogress = ({ progress }) => steps.push(progress);
  const { id } = await ok("trigger_build_preview", { build: "slow", waitSeconds: 3.5 }, { onprogress });
  assert.equal(steps[0], 1);
  // A client that gives up on a call leaves the connection usable.
  const abandoned = new AbortController();
  const options = { signal: abandoned.signal, onprogress: () => abandoned.abort() };
  await assert.rejects(call("get_build_result", { id, waitSeconds: 30 }, options));
  assert.equal((await ok("cancel_build", { id })).status, "cancelled");
}

async function makeMistakes(tools) {
  for (const tool of tools) await refused("INVALID_ARGUMENTS", tool, { surplus: 1 });
  await refused("UNKNOWN_TOOL", "run_command", {});
  await refused("ACCESS_DENIED", "read_file", { path: ".env" });
  await refused("FILE_READ_FAILED", "read_file", { path: "content/posts/none.md" });
  await refused("NOT_FOUND", "get_build_result", { id: "none" });
  await refused("SLUG_TAKEN", "save_blog_draft", { slug: "red-cabbage", locale: "en", content: TEXT });
  for (let calls = 0; calls < 3; calls++) await call("search_posts", { query: "tea" });
  await refused("RATE_LIMITED", "search_posts", { query: "tea" });
  for (const [uri, code] of [["content://files/.env", "ACCESS_DENIED"], ["builds://none", "NOT_FOUND"]]) {
    await assert.rejects(client.readResource({ uri }), (error) => error.data?.error === code);
  }
}

try {
  const { tools } = await client.listTools();
  assert.ok(tools.every((tool) => tool.outputSchema));
  const names = tools.map((tool) => tool.name);
  const uris = [
    ...(await client.listResources()).resources.map((resource) => resource.uri),
    ...(await client.listResourceTemplates()).resourceTemplates.map((found) => found.uriTemplate),
  ];
  const file = await readTheSite();
  await draftAndPreview();
  await edit(file);
  await watchAndCancel();
  await makeMistakes(names);
  assert.deepEqual(succeeded, new Set(names), "a listed tool was not called");
  assert.deepEqual(resourcesRead, new Set(uris), "a listed resource was not read");
  console.log(JSON.stringify(names));
} finally {
  await client.close();
}
