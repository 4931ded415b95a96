BEGIN TRANSACTION;
CREATE TABLE audit (id INTEGER PRIMARY KEY, record TEXT NOT NULL, hash TEXT NOT NULL);
INSERT INTO "audit" VALUES(1,'{"time":"2027-01-02T16:01:13.723Z","caller":"owner","tool":"policy approve","kind":"write","arguments":{"pinned":false},"outcome":"ok","result":{},"rule":null,"policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":null}','263b8177d5e145cbb432cfd3f594497cafb6ee9b2f2a1862852c224943c53a9e');
INSERT INTO "audit" VALUES(2,'{"time":"2027-01-02T16:01:14.726Z","caller":"local","tool":"save_blog_draft","kind":"write","arguments":{"slug":"cay","content":"---\ntitle: \"\u00c7ay\"\ndate: 2026-03-15\n---\n\n\u0130lk.\n","locale":"tr"},"outcome":"ok","result":{"name":"tr/cay","path":"content/posts/tr/cay.md","revision":1,"state":"written","similar":[],"warnings":[]},"rule":"posts.locales.tr","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":1150.12}','10b14fcb31a0a24500d2cc0f13c54b92fd6bf3f5707787cbb32d8352e95ea2ad');
INSERT INTO "audit" VALUES(3,'{"time":"2027-01-02T16:01:15.902Z","caller":"local","tool":"save_blog_draft","kind":"write","arguments":{"slug":"cay","content":"---\ntitle: \"\u00c7ay\"\ndate: 2026-03-15\n---\n\n\u0130nce belli.\n","locale":"tr"},"outcome":"ok","result":{"name":"tr/cay","path":"content/posts/tr/cay.md","revision":2,"state":"written","similar":[],"warnings":[]},"rule":"posts.locales.tr","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":26.57}','1f410b5499daf498104874dcd402937448a15472ef8fe95f07bef5cc586d6d5e');
INSERT INTO "audit" VALUES(4,'{"time":"2027-01-02T16:01:15.937Z","caller":"local","tool":"save_blog_draft","kind":"write","arguments":{"slug":"code","content":"---\ntitle: \"Code\"\ndate: 2026-03-15\n---\n\nFirst.\n\n{{< note >}}\n","locale":"en"},"outcome":"ok","result":{"name":"en/code","path":"content/posts/en/code.md","revision":1,"state":"waiting","similar":[],"warnings":["It waits for the owner: line 9 may hold code."]},"rule":"posts.locales.en","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":39.67}','5846826f758d982567e01de1196148ebed4c2fe85729ada944b687b16603f677');
INSERT INTO "audit" VALUES(5,'{"time":"2027-01-02T16:01:15.982Z","caller":"local","tool":"save_blog_draft","kind":"write","arguments":{"slug":"code","content":"---\ntitle: \"Code\"\ndate: 2026-03-15\n---\n\nSecond.\n\n{{< note >}}\n","locale":"en"},"outcome":"ok","result":{"name":"en/code","path":"content/posts/en/code.md","revision":2,"state":"waiting","similar":[],"warnings":["It waits for the owner: line 9 may hold code."]},"rule":"posts.locales.en","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":9.91}','282d6252da051536ec2e18b0a473db4864daa92ea3fd936628cfd24338512b24');
INSERT INTO "audit" VALUES(6,'{"time":"2027-01-02T16:01:15.995Z","caller":"local","tool":"request_review","kind":"write","arguments":{"slug":"code","locale":"en","note":"Ready."},"outcome":"ok","result":{"notified":false,"reason":"The policy has no webhook. The owner sees it in `fumehood drafts list`."},"rule":"posts","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":0.37}','b307476415165455cae18b17a8c376712b8a2cee66d74493f128469525d405ff');
INSERT INTO "audit" VALUES(7,'{"time":"2027-01-02T16:01:15.997Z","caller":"local","tool":"save_blog_draft","kind":"write","arguments":{"slug":"done","content":"---\ntitle: \"Done\"\ndate: 2026-03-15\n---\n\nSome text.\n","locale":"en"},"outcome":"ok","result":{"name":"en/done","path":"content/posts/en/done.md","revision":1,"state":"written","similar":[],"warnings":[]},"rule":"posts.locales.en","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":35.57}','8e7701545413366a1caa9c1fc107e837f547c82529b08142fa99616f9c0320f7');
INSERT INTO "audit" VALUES(8,'{"time":"2027-01-02T16:01:16.044Z","caller":"owner","tool":"drafts accept","kind":"write","arguments":{"name":"en/done","revision":1,"sha256":"1ada76ce557ae24dd8e157462cd4c0ec05462ea54ccbdc64f8ec0af13de10efc","allowCode":false},"outcome":"ok","result":{},"rule":null,"policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":null}','320af1c331d4e6ab223de4db0f04a884e5ddff7d3fe35210a305e93a82323b5d');
INSERT INTO "audit" VALUES(9,'{"time":"2027-01-02T16:01:16.048Z","caller":"local","tool":"save_blog_draft","kind":"write","arguments":{"slug":"dropped","content":"---\ntitle: \"Dropped\"\ndate: 2026-03-15\n---\n\nSome text.\n","locale":"en"},"outcome":"ok","result":{"name":"en/dropped","path":"content/posts/en/dropped.md","revision":1,"state":"written","similar":[],"warnings":[]},"rule":"posts.locales.en","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":11.81}','1683ab5264100e79d727d3b8329a68c60e3a9d20d5a5ed3eef330788d6945e91');
INSERT INTO "audit" VALUES(10,'{"time":"2027-01-02T16:01:16.071Z","caller":"owner","tool":"drafts discard","kind":"write","arguments":{"name":"en/dropped","revision":1,"sha256":"a52a309f7eccfa9749ed1021f1943c94f0c02320eb556e4d53dd7185fffcda6d"},"outcome":"ok","result":{},"rule":null,"policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":null}','0ca2eb637f30c407e05f644c14fe8f24fdfefee299deac286aec2884c650b35b');
INSERT INTO "audit" VALUES(11,'{"time":"2027-01-02T16:01:16.076Z","caller":"local","tool":"read_file","kind":"read","arguments":{"path":"content/posts/en/old.md"},"outcome":"ok","result":{"path":"content/posts/en/old.md","content":"---\ntitle: \"Old\"\ndate: 2026-03-15\n---\n\nOne.\n","size":44,"sha256":"d91f95bf6c4603f0b957540feadc3dc135d2636ed45ce89d0faeb433624af2ac","nextOffset":null,"encoding":"utf-8","mimeType":null},"rule":"files.read: content/posts","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":25.11}','84bcbf6b8e8f72ee3ffc591da142984c12c008331dc4cdd49fad4d4fc37de25e');
INSERT INTO "audit" VALUES(12,'{"time":"2027-01-02T16:01:16.102Z","caller":"local","tool":"propose_edit","kind":"write","arguments":{"path":"content/posts/en/old.md","content":"---\ntitle: \"Old\"\ndate: 2026-03-15\n---\n\nTwo.\n","baseSha256":"d91f95bf6c4603f0b957540feadc3dc135d2636ed45ce89d0faeb433624af2ac"},"outcome":"ok","result":{"name":"en/old","path":"content/posts/en/old.md","revision":1,"state":"waiting","similar":[],"warnings":[]},"rule":"files.read: content/posts","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":24.43}','575ae14564bf7c4cfb39634cbf3e7821a0febc2747aedfcf531d81ea23192382');
INSERT INTO "audit" VALUES(13,'{"time":"2027-01-02T16:01:16.136Z","caller":"local","tool":"read_file","kind":"read","arguments":{"path":"content/posts/private/plan.md"},"outcome":"ACCESS_DENIED","result":{"error":"ACCESS_DENIED","message":"The policy does not allow that path. Readable: content/posts; secret and denied files there are not.","hint":"Do not try other spellings. If you need this file, ask the owner.","tool":"read_file","readable":["content/posts"]},"rule":"files.deny: private/","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":4.29}','02e5cea30da66396162d494efe0364cd6abc52f540efb00443a75be71ecff999');
INSERT INTO "audit" VALUES(14,'{"time":"2027-01-02T16:01:16.141Z","caller":"local","tool":"trigger_build_preview","kind":"write","arguments":{},"outcome":"ok","result":{"id":"93c1144333c8","build":"preview","status":"succeeded","reason":null,"exitCode":0,"durationMs":226,"problems":[],"logTail":"built\n","fileCount":4,"drafts":[{"slug":"cay","locale":"tr","revision":2,"page":"cay.html","reason":null},{"slug":"code","locale":"en","revision":2,"page":"code.html","reason":null},{"slug":"old","locale":"en","revision":1,"page":"old.html","reason":null}],"draftsLeftOut":null,"log":null,"nextLogOffset":null},"rule":"builds.preview","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":2172.23}','fc9ef112fa7d252fbad2006a70120b6a95c9f403c95f89ea91d3142215e3b904');
INSERT INTO "audit" VALUES(15,'{"time":"2027-01-02T16:01:18.314Z","caller":"local","tool":"read_preview","kind":"read","arguments":{"id":"93c1144333c8","path":"cay.html"},"outcome":"ok","result":{"path":"cay.html","content":"---\ndraft: true\ntitle: \"\u00c7ay\"\ndate: 2026-03-15\n---\n\n\u0130nce belli.\n","size":65,"sha256":"63015b23409a420dbc01a593e81b83a5d4d2cba7c20a19019d8dadb03107a6c1","nextOffset":null,"encoding":null,"mimeType":null,"entries":null},"rule":"builds","policy":"fb4cc8d6fe4fb8840377b09dfc947a0c25c2458602e1b06c1c0c0e1b95ed0ed0","durationMs":39.91}','7ff82cfbf24b72d641846c886cea763bf5d7aaf552d37d0f4a790828ac538a92');
CREATE TABLE audit_head (id INTEGER NOT NULL, hash TEXT NOT NULL);
INSERT INTO "audit_head" VALUES(15,'7ff82cfbf24b72d641846c886cea763bf5d7aaf552d37d0f4a790828ac538a92');
CREATE TABLE buckets (
    caller TEXT, tool TEXT, used REAL NOT NULL, time REAL NOT NULL, PRIMARY KEY (caller, tool)
) WITHOUT ROWID;
INSERT INTO "buckets" VALUES('local','propose_edit',1.0,1.79890567610302019117e+09);
INSERT INTO "buckets" VALUES('local','read_file',1.0,1.79890567613656258581e+09);
INSERT INTO "buckets" VALUES('local','read_preview',1.0,1.79890567831494522089e+09);
INSERT INTO "buckets" VALUES('local','request_review',1.0,1.79890567599603676792e+09);
INSERT INTO "buckets" VALUES('local','save_blog_draft',1.0,1.79890567604823708534e+09);
INSERT INTO "buckets" VALUES('local','trigger_build_preview',1.0,1.79890567614162850376e+09);
CREATE TABLE counted_refusals (
    caller TEXT, minute INTEGER, tool TEXT, outcome TEXT, policy TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (caller, minute, tool, outcome)
);
CREATE TABLE drafts (
    locale TEXT, slug TEXT, caller TEXT NOT NULL, state TEXT NOT NULL, revision INTEGER NOT NULL,
    shown_revision INTEGER, review_note TEXT,
    PRIMARY KEY (locale, slug)
);
INSERT INTO "drafts" VALUES('tr','cay','local','written',2,NULL,NULL);
INSERT INTO "drafts" VALUES('en','code','local','waiting',2,1,'Ready.');
INSERT INTO "drafts" VALUES('en','done','local','accepted',1,NULL,NULL);
INSERT INTO "drafts" VALUES('en','dropped','local','discarded',1,NULL,NULL);
INSERT INTO "drafts" VALUES('en','old','local','waiting',1,1,NULL);
CREATE TABLE open_calls (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE refusals (
    caller TEXT PRIMARY KEY, hour_start REAL NOT NULL, count INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO "refusals" VALUES('local',1.79890567614077830308e+09,1);
CREATE TABLE revisions (
    locale TEXT, slug TEXT, revision INTEGER, caller TEXT NOT NULL, time REAL NOT NULL,
    path TEXT NOT NULL, title TEXT NOT NULL, sha256 TEXT NOT NULL, base_sha256 TEXT,
    is_edit INTEGER NOT NULL, code_lines TEXT NOT NULL, size INTEGER NOT NULL,
    content TEXT NOT NULL, PRIMARY KEY (locale, slug, revision)
);
INSERT INTO "revisions" VALUES('tr','cay',1,'local',1.79890567583824372292e+09,'content/posts/tr/cay.md','Çay','bdeb597884ef3f16c4f21023df9dcb56934e4b914a08a2c5a6068a85c1fb51d4',NULL,0,'{}',58,'---
draft: true
title: "Çay"
date: 2026-03-15
---

İlk.
');
INSERT INTO "revisions" VALUES('tr','cay',2,'local',1.79890567590626740453e+09,'content/posts/tr/cay.md','Çay','63015b23409a420dbc01a593e81b83a5d4d2cba7c20a19019d8dadb03107a6c1','bdeb597884ef3f16c4f21023df9dcb56934e4b914a08a2c5a6068a85c1fb51d4',0,'{}',65,'---
draft: true
title: "Çay"
date: 2026-03-15
---

İnce belli.
');
INSERT INTO "revisions" VALUES('en','code',1,'local',1.79890567594093942643e+09,'content/posts/en/code.md','Code','2116e763819d56679e85bfd7f1efc3a2710ba081e8d46bffc525cb7a74f9af2f',NULL,0,'{"9": "shortcode"}',73,'---
draft: true
title: "Code"
date: 2026-03-15
---

First.

{{< note >}}
');
INSERT INTO "revisions" VALUES('en','code',2,'local',1.7989056759899408818e+09,'content/posts/en/code.md','Code','ab2f80e50811d0171d677b95d25237b907f4bbf210485798509494f94ddb0007',NULL,0,'{"9": "shortcode"}',74,'---
draft: true
title: "Code"
date: 2026-03-15
---

Second.

{{< note >}}
');
INSERT INTO "revisions" VALUES('en','done',1,'local',1.79890567602196383475e+09,'content/posts/en/done.md','Done','1ada76ce557ae24dd8e157462cd4c0ec05462ea54ccbdc64f8ec0af13de10efc',NULL,0,'{}',63,'---
draft: true
title: "Done"
date: 2026-03-15
---

Some text.
');
INSERT INTO "revisions" VALUES('en','dropped',1,'local',1.79890567605412936215e+09,'content/posts/en/dropped.md','Dropped','a52a309f7eccfa9749ed1021f1943c94f0c02320eb556e4d53dd7185fffcda6d',NULL,0,'{}',66,'---
draft: true
title: "Dropped"
date: 2026-03-15
---

Some text.
');
INSERT INTO "revisions" VALUES('en','old',1,'local',1.79890567612568521497e+09,'content/posts/en/old.md','Old','9a1091af1d93c784bdb218e3a4a32ea611eaaff44e7b501ff181a79bf1bfa25c','d91f95bf6c4603f0b957540feadc3dc135d2636ed45ce89d0faeb433624af2ac',1,'{}',44,'---
title: "Old"
date: 2026-03-15
---

Two.
');
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, caller TEXT NOT NULL,
    exposure TEXT NOT NULL, archive_bytes INTEGER, refusal TEXT, result TEXT NOT NULL
);
INSERT INTO "runs" VALUES(1,'93c1144333c8','local','b0dedaa534b2dfa6509ccab3ca6beff61214ec3b3c5cacbef2dde3184f5b6e36',16384,NULL,'{"id":"93c1144333c8","build":"preview","status":"succeeded","reason":null,"exitCode":0,"durationMs":226,"problems":[],"logTail":"built\n","fileCount":4,"drafts":[{"slug":"cay","locale":"tr","revision":2,"page":"cay.html","reason":null},{"slug":"code","locale":"en","revision":2,"page":"code.html","reason":null},{"slug":"old","locale":"en","revision":1,"page":"old.html","reason":null}],"draftsLeftOut":null,"log":null,"nextLogOffset":null}');
CREATE TABLE tokens (name TEXT PRIMARY KEY, sha256 TEXT NOT NULL UNIQUE, time REAL NOT NULL);
CREATE INDEX drafts_by_state ON drafts (caller, state);
CREATE INDEX revisions_by_time ON revisions (caller, time, size);
COMMIT;
PRAGMA user_version = 1;
