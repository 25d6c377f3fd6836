BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0005');
CREATE TABLE blob_claims (
	sha256 TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	CONSTRAINT pk_blob_claims PRIMARY KEY (sha256, owner), 
	CONSTRAINT fk_blob_claims_sha256 FOREIGN KEY(sha256) REFERENCES blobs (sha256)
);
CREATE TABLE blobs (
	sha256 TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	size BIGINT NOT NULL, 
	label TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, damaged BOOLEAN, unnamed_at DOUBLE, 
	CONSTRAINT pk_blobs PRIMARY KEY (sha256)
);
INSERT INTO "blobs" VALUES('5a389d0616a4ecfdc2f3acf491a522857df7f42fd268728dc9e52e384f8959fb','blobs/56e9a8abfb264ec88f0f857bcc2402cf/5a389d0616a4ecfdc2f3acf491a522857df7f42fd268728dc9e52e384f8959fb',10643,'dataset.zip',1.79859994641699051862e+09,NULL,NULL);
CREATE TABLE datasets (
	name TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	report JSON NOT NULL, 
	created_at DOUBLE NOT NULL, reading JSON, 
	CONSTRAINT pk_datasets PRIMARY KEY (name), 
	CONSTRAINT fk_datasets_sha256 FOREIGN KEY(sha256) REFERENCES blobs (sha256)
);
INSERT INTO "datasets" VALUES('taps','5a389d0616a4ecfdc2f3acf491a522857df7f42fd268728dc9e52e384f8959fb','admin','{"samples": 12, "classes": ["l", "r"], "channels": 8, "picture": null, "events": 480, "duration": 0.011939, "median_duration": 0.011772, "kind": "events", "description": "spikes (8 channels)", "class_counts": {"l": 6, "r": 6}, "unlabelled": 0, "targets": null, "splits": {"train": 12}, "groups": {}, "suggested": {"steps": 60, "dt": 0.0002}, "density": 0.08333333333333333, "sample_rate": null, "channel_names": null, "account": [{"role": "label", "names": ["the manifest''s label"], "count": 1}, {"role": "path", "names": ["the manifest''s path"], "count": 1}, {"role": "time", "names": ["time_us"], "count": 1}, {"role": "channel", "names": ["channel"], "count": 1}], "warnings": [], "rasters": [{"sample": "0.npy", "label": "l", "duration": 0.011648, "channels": 8, "rows": ["099990000000000000000000000000000000000000000000000000000000009000000000000000000000090000000000", "000000000000000009000000000000000000000000000000000000000000000000000000000000009000000000000000", "900000000000000000000000000909000000000000000009000000000009000000000000000900009009000000000009", "000000099000000009000000000000000000000000000000000009000000000090000000900000000000000000009000", "000000090000000000000000009000000000009000000000090000990000000000900000000000000000900000000000", "000000000000000000000000000000900000000009000000009009000000009000000000900000000000900000900000", "000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000", "000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"]}, {"sample": "1.npy", "label": "r", "duration": 0.010739, "channels": 8, "rows": ["000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000", "000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000", "000000000000000090000000000000000000000090000000900000000000000000000000000000000900000000000009", "000000009000000000000000000900000009000000000000000000000000000000000000000090000000000000000000", "000009000000000000000000000000000000000000900000000000000000000000900000900009000090090000000009", "000009000000000000000000900000000000000000900000000000900000090000000000000000000000900000009000", "000000000000000000000000000000000900900000000000000000000000090000000000000000000000000000000000", "000000900900000000000000090090000090900000000000000000000000000900000000000900000000900009000090"]}]}',1.79859995143301630016e+09,'{}');
CREATE TABLE garbage (
	prefix TEXT NOT NULL, 
	CONSTRAINT pk_garbage PRIMARY KEY (prefix)
);
CREATE TABLE job_inputs (
	job_id INTEGER NOT NULL, 
	sha256 TEXT NOT NULL, 
	CONSTRAINT pk_job_inputs PRIMARY KEY (job_id, sha256), 
	CONSTRAINT fk_job_inputs_job_id FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE, 
	CONSTRAINT fk_job_inputs_sha256 FOREIGN KEY(sha256) REFERENCES blobs (sha256)
);
INSERT INTO "job_inputs" VALUES(1,'5a389d0616a4ecfdc2f3acf491a522857df7f42fd268728dc9e52e384f8959fb');
INSERT INTO "job_inputs" VALUES(2,'5a389d0616a4ecfdc2f3acf491a522857df7f42fd268728dc9e52e384f8959fb');
INSERT INTO "job_inputs" VALUES(3,'5a389d0616a4ecfdc2f3acf491a522857df7f42fd268728dc9e52e384f8959fb');
CREATE TABLE jobs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name TEXT, 
	owner TEXT NOT NULL, 
	spec JSON NOT NULL, 
	epochs INTEGER NOT NULL, 
	idempotency_key TEXT, 
	request_digest TEXT, 
	backend TEXT NOT NULL, 
	devices INTEGER NOT NULL, 
	partition TEXT, 
	memory_bytes BIGINT NOT NULL, 
	priority INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	stop_request TEXT, 
	attempt INTEGER NOT NULL, 
	interruptions INTEGER NOT NULL, 
	worker TEXT, 
	lease_until DOUBLE, 
	revision BIGINT NOT NULL, 
	epoch INTEGER NOT NULL, 
	activity TEXT, 
	progress DOUBLE NOT NULL, 
	latest JSON, 
	log_lines INTEGER NOT NULL, 
	run_seconds DOUBLE NOT NULL, 
	files_prefix TEXT, 
	files JSON NOT NULL, 
	files_epoch INTEGER NOT NULL, 
	summary JSON, 
	error TEXT, 
	created_at DOUBLE NOT NULL, 
	started_at DOUBLE, 
	finished_at DOUBLE, attempt_began_at DOUBLE, files_bytes BIGINT, replicas INTEGER DEFAULT '1' NOT NULL, rendezvous JSON, 
	CONSTRAINT ck_jobs_lease CHECK ((state = 'running') = (lease_until IS NOT NULL)), 
	CONSTRAINT ck_jobs_stop_request CHECK (state = 'running' OR stop_request IS NULL), 
	CONSTRAINT ck_jobs_state CHECK (state IN ('queued', 'running', 'paused', 'succeeded', 'failed', 'cancelled')), 
	CONSTRAINT uq_jobs_idempotency_key_owner UNIQUE (idempotency_key, owner)
);
INSERT INTO "jobs" VALUES(1,'sample','admin','{"version": 1, "name": "sample", "tags": [], "seed": 0, "task": "classification", "data": {"time_unit": null, "time_zero": "auto", "sample_rate": null, "columns": null, "roles": null, "label_column": null, "axes": null, "pattern": null, "chip": null, "audio": {"bands": 40, "levels": 4, "max_hz": 4000.0, "causal": false, "noise_floor_db": -55.0}, "source": "sha256:5a389d0616a4ecfdc2f3acf491a522857df7f42fd268728dc9e52e384f8959fb", "targets": null, "test": null, "validation": 0.25, "group_by": null, "split_seed": 0, "steps": 12, "stride": null, "variable_length": false, "standardize_targets": true, "dt": 0.001, "resample": false, "channels": null, "sensor": null, "crop": null, "pool": 2, "binary": false, "coding": "rate", "augment": null}, "model": {"layers": [{"size": 6, "neuron": "cuba", "recurrent": "full", "beta": 0.95, "alpha": 0.8, "tau": [5.0, 25.0], "tau_adapt": [60.0, 300.0], "threshold": 1.0, "reset": "zero", "bias": true, "learn_dynamics": true, "dropout": 0.15}, {"size": 5, "neuron": "lif", "recurrent": "self", "beta": 0.95, "alpha": 0.8, "tau": [5.0, 25.0], "tau_adapt": [60.0, 300.0], "threshold": 0.5, "reset": "zero", "bias": true, "learn_dynamics": false, "dropout": 0.15}, {"size": 4, "neuron": "adlif", "recurrent": "none", "beta": 0.95, "alpha": 0.8, "tau": [5.0, 25.0], "tau_adapt": [60.0, 300.0], "threshold": 1.0, "reset": "zero", "bias": true, "learn_dynamics": false, "dropout": 0.15}], "readout": {"kind": "leaky", "beta": 0.95, "reduce": "mean", "normalize": false, "skip_steps": 0, "population": 1, "threshold": 1.0, "reset": "subtract"}, "surrogate": {"kind": "fast_sigmoid", "slope": 5.0}, "layer_delay": 0}, "sparsity": {"grad_threshold": 0.9, "grad_warmup": 0, "max_activity": null, "max_inputs": null}, "train": {"epochs": 2, "batch_size": 4, "shuffle": true, "optimizer": "adamw", "lr": 0.002, "weight_decay": 0.0, "schedule": "cosine", "clip": 1.5, "loss": "cross_entropy", "rate_penalty": 1.0, "target_rate": 0.2, "precision": "float32", "init": null}, "resources": {"backend": "cpu", "devices": 1, "replicas": 1, "threads": 1, "partition": null, "priority": 0, "max_time": null}}',2,'541c64c8771849a3a07aeb94eb75c241','d8eeb1ca2311eab35264741b862ba5bc7dc18a91a07adabc41c8c7735a17db6e','cpu',1,NULL,104983456,0,'succeeded',NULL,1,0,'vm',NULL,6,2,NULL,1.0,'{"epoch": 2, "train_loss": 0.7058029526176954, "train_accuracy": 0.4444444444444444, "train_r2": null, "val_loss": 0.747834174154321, "val_accuracy": 0.3333333333333333, "val_r2": null, "seconds": 0.0014533909998135641, "samples_per_s": 6192.414843049453, "firing_rate": [0.20679012345679013, 0.15555555555555556, 0.1597222222222222], "listed_rate": [0.2222222222222222, 0.15555555555555556, 0.16435185185185186], "dropped_spikes": [0, 0, 0]}',7,1.11326538100001926068e+00,'jobs/1/000001.000000002','[{"name": "checkpoint.safetensors", "size": 11160, "sha256": "8ab0deb67ea1ee23cfa0502c3ab49899fa1071422f34d9c86086a820ace2a4ff"}, {"name": "metrics.jsonl", "size": 768, "sha256": "74850c1fc21898d641fdc259cc42f2fe16dec858a3ba09224f5129139435728b"}, {"name": "model.safetensors", "size": 3836, "sha256": "92a4ecf17521311128cc8a6f7f693bb3a91d453b4f31607ab7ba980a24edb224"}, {"name": "report.json", "size": 368, "sha256": "b57979d06a113cca0062cfe5ece3c955434a6de3e066df3a0afa10f34672226a"}, {"name": "spec.yaml", "size": 2083, "sha256": "20e48775b75df08c1102e9e1f673c7493f4e9b3a4ffa720464f72065b994e561"}, {"name": "split.json", "size": 371, "sha256": "1266604aa436d35063eef83e19f3d3ea1e328277bc01a740eeed706389a39d88"}, {"name": "summary.json", "size": 955, "sha256": "001580da28335a9806c942410c9e62f231cfecb202f1b44f41d87f710d4b7aaf"}]',2,'{"version": 1, "backend": "cpu", "epochs": 2, "best_epoch": 1, "metric": "accuracy", "val_accuracy": 0.3333333333333333, "test_accuracy": null, "val_r2": null, "test_r2": null, "val_balanced_accuracy": 0.5, "test_balanced_accuracy": null, "val_macro_f1": 0.25, "test_macro_f1": null, "test_loss": null, "firing_rate": [0.21296296296296297, 0.1537037037037037, 0.14351851851851852], "seconds": 0.004227075999551744, "warnings": ["The model is no better than always naming the commonest class, ''r'': 33.3% against 33.3% on the validation set, with a balanced accuracy of 50.0%. Train for longer, or check train.lr and the labels."], "device": {"instruction_set": "avx512", "threads": 1}, "versions": {"spikepod": "0.2.0", "python": "3.11.7", "numpy": "2.4.6"}, "data_checksum": "c896c63c8554414ff1e221b219030ad7b0108ee1175d32f099a3d4e1ac95c98f", "held_out": {}}',NULL,1.79859995151698303216e+09,1.79859995211098480224e+09,1.79859995326499199873e+09,1.79859995211098480224e+09,19541,1,NULL);
INSERT INTO "jobs" VALUES(2,'sample','admin','{"version": 1, "name": "sample", "tags": [], "seed": 0, "task": "classification", "data": {"time_unit": null, "time_zero": "auto", "sample_rate": null, "columns": null, "roles": null, "label_column": null, "axes": null, "pattern": null, "chip": null, "audio": {"bands": 40, "levels": 4, "max_hz": 4000.0, "causal": false, "noise_floor_db": -55.0}, "source": "sha256:5a389d0616a4ecfdc2f3acf491a522857df7f42fd268728dc9e52e384f8959fb", "targets": null, "test": null, "validation": 0.25, "group_by": null, "split_seed": 0, "steps": 50000, "stride": null, "variable_length": false, "standardize_targets": true, "dt": 0.001, "resample": false, "channels": null, "sensor": null, "crop": null, "pool": 2, "binary": false, "coding": "rate", "augment": null}, "model": {"layers": [{"size": 6, "neuron": "cuba", "recurrent": "full", "beta": 0.95, "alpha": 0.8, "tau": [5.0, 25.0], "tau_adapt": [60.0, 300.0], "threshold": 1.0, "reset": "zero", "bias": true, "learn_dynamics": true, "dropout": 0.15}, {"size": 5, "neuron": "lif", "recurrent": "self", "beta": 0.95, "alpha": 0.8, "tau": [5.0, 25.0], "tau_adapt": [60.0, 300.0], "threshold": 0.5, "reset": "zero", "bias": true, "learn_dynamics": false, "dropout": 0.15}, {"size": 4, "neuron": "adlif", "recurrent": "none", "beta": 0.95, "alpha": 0.8, "tau": [5.0, 25.0], "tau_adapt": [60.0, 300.0], "threshold": 1.0, "reset": "zero", "bias": true, "learn_dynamics": false, "dropout": 0.15}], "readout": {"kind": "leaky", "beta": 0.95, "reduce": "mean", "normalize": false, "skip_steps": 0, "population": 1, "threshold": 1.0, "reset": "subtract"}, "surrogate": {"kind": "fast_sigmoid", "slope": 5.0}, "layer_delay": 0}, "sparsity": {"grad_threshold": 0.9, "grad_warmup": 0, "max_activity": null, "max_inputs": null}, "train": {"epochs": 10000, "batch_size": 48, "shuffle": true, "optimizer": "adamw", "lr": 0.002, "weight_decay": 0.0, "schedule": "constant", "clip": 1.5, "loss": "cross_entropy", "rate_penalty": 1.0, "target_rate": 0.02, "precision": "float32", "init": null}, "resources": {"backend": "cpu", "devices": 1, "replicas": 1, "threads": 1, "partition": null, "priority": 0, "max_time": null}}',10000,'cc3b048fc28b46f0bacd20c7ac877045','4bee317889ca290018df5d1fc411fc69124542dee86a232f78563539ce00f94d','cpu',1,NULL,226075648,0,'paused',NULL,1,0,'vm',NULL,10,3,NULL,0.0003,'{"epoch": 3, "train_loss": 0.6916337536804877, "train_accuracy": 0.5555555555555556, "train_r2": null, "val_loss": 0.718378486472672, "val_accuracy": 0.3333333333333333, "val_r2": null, "seconds": 0.8271823800005222, "samples_per_s": 10.880309128434671, "firing_rate": [0.00012333333333333334, 2.7555555555555555e-05, 0.0031705555555555554], "listed_rate": [0.0001574074074074074, 3.288888888888889e-05, 0.0031883333333333334], "dropped_spikes": [0, 0, 0]}',9,6.87812224800018157111e+00,'jobs/2/000001.000000001','[{"name": "checkpoint.safetensors", "size": 12152, "sha256": "b04f492df08fda9c3270ffe2f143779759fd727a43a1c9b3da2f4594e9da3405"}, {"name": "metrics.jsonl", "size": 1204, "sha256": "e4ab51c96b04b8f0b8f84e83e83eb812d31af333de857b90d144c4c2644f9b54"}, {"name": "spec.yaml", "size": 2094, "sha256": "18d121825729c76462d4edd6918375f169cf1859a29d4bd502dd3934606efc29"}, {"name": "split.json", "size": 371, "sha256": "1266604aa436d35063eef83e19f3d3ea1e328277bc01a740eeed706389a39d88"}]',3,NULL,NULL,1.79859995340798044204e+09,1.79859995358999514582e+09,NULL,1.79859995358999514582e+09,15821,1,NULL);
INSERT INTO "jobs" VALUES(3,'sample lr=0.01 seed=0','admin','{"version": 1, "name": "sample lr=0.01 seed=0", "tags": [], "seed": 0, "task": "classification", "data": {"time_unit": null, "time_zero": "auto", "sample_rate": null, "columns": null, "roles": null, "label_column": null, "axes": null, "pattern": null, "chip": null, "audio": {"bands": 40, "levels": 4, "max_hz": 4000.0, "causal": false, "noise_floor_db": -55.0}, "source": "sha256:5a389d0616a4ecfdc2f3acf491a522857df7f42fd268728dc9e52e384f8959fb", "targets": null, "test": null, "validation": 0.25, "group_by": null, "split_seed": 0, "steps": 12, "stride": null, "variable_length": false, "standardize_targets": true, "dt": 0.001, "resample": false, "channels": null, "sensor": null, "crop": null, "pool": 2, "binary": false, "coding": "rate", "augment": null}, "model": {"layers": [{"size": 6, "neuron": "cuba", "recurrent": "full", "beta": 0.95, "alpha": 0.8, "tau": [5.0, 25.0], "tau_adapt": [60.0, 300.0], "threshold": 1.0, "reset": "zero", "bias": true, "learn_dynamics": true, "dropout": 0.15}, {"size": 5, "neuron": "lif", "recurrent": "self", "beta": 0.95, "alpha": 0.8, "tau": [5.0, 25.0], "tau_adapt": [60.0, 300.0], "threshold": 0.5, "reset": "zero", "bias": true, "learn_dynamics": false, "dropout": 0.15}, {"size": 4, "neuron": "adlif", "recurrent": "none", "beta": 0.95, "alpha": 0.8, "tau": [5.0, 25.0], "tau_adapt": [60.0, 300.0], "threshold": 1.0, "reset": "zero", "bias": true, "learn_dynamics": false, "dropout": 0.15}], "readout": {"kind": "leaky", "beta": 0.95, "reduce": "mean", "normalize": false, "skip_steps": 0, "population": 1, "threshold": 1.0, "reset": "subtract"}, "surrogate": {"kind": "fast_sigmoid", "slope": 5.0}, "layer_delay": 0}, "sparsity": {"grad_threshold": 0.9, "grad_warmup": 0, "max_activity": null, "max_inputs": null}, "train": {"epochs": 2, "batch_size": 4, "shuffle": true, "optimizer": "adamw", "lr": 0.01, "weight_decay": 0.0, "schedule": "cosine", "clip": 1.5, "loss": "cross_entropy", "rate_penalty": 1.0, "target_rate": 0.2, "precision": "float32", "init": null}, "resources": {"backend": "cpu", "devices": 1, "replicas": 1, "threads": 1, "partition": null, "priority": 0, "max_time": null}}',2,NULL,NULL,'cpu',1,NULL,104983456,0,'succeeded',NULL,1,0,'vm',NULL,5,2,NULL,1.0,'{"epoch": 2, "train_loss": 0.7057678979318207, "train_accuracy": 0.3333333333333333, "train_r2": null, "val_loss": 0.7162993875261588, "val_accuracy": 0.3333333333333333, "val_r2": null, "seconds": 0.002062826999463141, "samples_per_s": 4362.944639730955, "firing_rate": [0.20987654320987653, 0.1537037037037037, 0.1550925925925926], "listed_rate": [0.22839506172839505, 0.1537037037037037, 0.1597222222222222], "dropped_spikes": [0, 0, 0]}',7,3.34573392000038438709e-01,'jobs/3/000001.000000002','[{"name": "checkpoint.safetensors", "size": 11176, "sha256": "4052043a7f2b7ebdefa10f34ebdc417101a9d0828d55de6cde2522f7a327662b"}, {"name": "metrics.jsonl", "size": 767, "sha256": "2e7a6f2ea800f30419d98a24b1c45bd806f48d6141b74c20ac03f3d8ba0925cd"}, {"name": "model.safetensors", "size": 3836, "sha256": "46feebedfbc03a7305631989d072eba57c6041857dc3a65a024cfe1fb2ad5b00"}, {"name": "report.json", "size": 368, "sha256": "b57979d06a113cca0062cfe5ece3c955434a6de3e066df3a0afa10f34672226a"}, {"name": "spec.yaml", "size": 2097, "sha256": "57621e2c0764720acc86d72817987cc03f596f39752fd2537c8570e3762a627d"}, {"name": "split.json", "size": 371, "sha256": "1266604aa436d35063eef83e19f3d3ea1e328277bc01a740eeed706389a39d88"}, {"name": "summary.json", "size": 955, "sha256": "4d7100c53c8ef0df95d5520cd4d1ab0ad3c26634ec8fe5a8e49bfa96b5e64038"}]',2,'{"version": 1, "backend": "cpu", "epochs": 2, "best_epoch": 1, "metric": "accuracy", "val_accuracy": 0.3333333333333333, "test_accuracy": null, "val_r2": null, "test_r2": null, "val_balanced_accuracy": 0.5, "test_balanced_accuracy": null, "val_macro_f1": 0.25, "test_macro_f1": null, "test_loss": null, "firing_rate": [0.2006172839506173, 0.15185185185185185, 0.14583333333333334], "seconds": 0.010359836999214167, "warnings": ["The model is no better than always naming the commonest class, ''r'': 33.3% against 33.3% on the validation set, with a balanced accuracy of 50.0%. Train for longer, or check train.lr and the labels."], "device": {"instruction_set": "avx512", "threads": 1}, "versions": {"spikepod": "0.2.0", "python": "3.11.7", "numpy": "2.4.6"}, "data_checksum": "c896c63c8554414ff1e221b219030ad7b0108ee1175d32f099a3d4e1ac95c98f", "held_out": {}}',NULL,1.79859996054899978637e+09,1.79859996064499616627e+09,1798599960.99599,1.79859996064499616627e+09,19570,1,NULL);
CREATE TABLE logs (
	job_id INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	time DOUBLE NOT NULL, 
	text TEXT NOT NULL, 
	CONSTRAINT pk_logs PRIMARY KEY (job_id, number), 
	CONSTRAINT fk_logs_job_id FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "logs" VALUES(1,1,1.79859995212498617166e+09,'running: attempt 1, on vm');
INSERT INTO "logs" VALUES(1,2,1.7985999530919895172e+09,'network 4-6-5-4-2, 152 parameters, on cpu; 9 training, 3 validation samples of 12 steps');
INSERT INTO "logs" VALUES(1,3,1.7985999530919895172e+09,'read as label: the manifest''s label; path: the manifest''s path; time: time_us; channel: channel');
INSERT INTO "logs" VALUES(1,4,1.7985999530919895172e+09,'epoch 1/2  loss 0.7396  train  55.6%  val  33.3%  firing 21.3% 15.4% 14.4%  0.00 s');
INSERT INTO "logs" VALUES(1,5,1.7985999530919895172e+09,'epoch 2/2  loss 0.7058  train  44.4%  val  33.3%  firing 20.7% 15.6% 16.0%  0.00 s');
INSERT INTO "logs" VALUES(1,6,1.79859995324298429491e+09,'warning: The model is no better than always naming the commonest class, ''r'': 33.3% against 33.3% on the validation set, with a balanced accuracy of 50.0%. Train for longer, or check train.lr and the labels.');
INSERT INTO "logs" VALUES(1,7,1.79859995326599788668e+09,'succeeded: the model is stored');
INSERT INTO "logs" VALUES(2,1,1.79859995359100103377e+09,'running: attempt 1, on vm');
INSERT INTO "logs" VALUES(2,2,1.79859995410300779338e+09,'network 4-6-5-4-2, 152 parameters, on cpu; 9 training, 3 validation samples of 50000 steps');
INSERT INTO "logs" VALUES(2,3,1.79859995410300779338e+09,'read as label: the manifest''s label; path: the manifest''s path; time: time_us; channel: channel');
INSERT INTO "logs" VALUES(2,4,1.79859995895999217035e+09,'warning: Every training recording is over after 12 of the 50000 steps. Lower data.steps or data.dt, or check data.time_unit.');
INSERT INTO "logs" VALUES(2,5,1.79859995952699780463e+09,'epoch     1/10000  loss 0.7012  train  44.4%  val  66.7%  firing 0.0% 0.0% 0.3%  0.53 s');
INSERT INTO "logs" VALUES(2,6,1.79859995952699780463e+09,'warning: Hidden layer 1 (model.layers.1) is silent: it fired on 0.003% of its neuron-steps in epoch 1, so little or nothing passes through it. Raise train.rate_penalty, or lower train.lr or the layer''s threshold.');
INSERT INTO "logs" VALUES(2,7,1.79859995952699780463e+09,'epoch     2/10000  loss 0.6920  train  44.4%  val  33.3%  firing 0.0% 0.0% 0.3%  0.42 s');
INSERT INTO "logs" VALUES(2,8,1.7985999603809862137e+09,'epoch     3/10000  loss 0.6916  train  55.6%  val  33.3%  firing 0.0% 0.0% 0.3%  0.83 s');
INSERT INTO "logs" VALUES(2,9,1.79859996049198961253e+09,'paused: on request');
INSERT INTO "logs" VALUES(3,1,1.79859996065099096295e+09,'running: attempt 1, on vm');
INSERT INTO "logs" VALUES(3,2,1.7985999608680083751e+09,'network 4-6-5-4-2, 152 parameters, on cpu; 9 training, 3 validation samples of 12 steps');
INSERT INTO "logs" VALUES(3,3,1.7985999608680083751e+09,'read as label: the manifest''s label; path: the manifest''s path; time: time_us; channel: channel');
INSERT INTO "logs" VALUES(3,4,1.7985999608680083751e+09,'epoch 1/2  loss 0.7237  train  44.4%  val  33.3%  firing 20.1% 15.2% 14.6%  0.01 s');
INSERT INTO "logs" VALUES(3,5,1.7985999608680083751e+09,'epoch 2/2  loss 0.7058  train  33.3%  val  33.3%  firing 21.0% 15.4% 15.5%  0.00 s');
INSERT INTO "logs" VALUES(3,6,1.79859996098400068279e+09,'warning: The model is no better than always naming the commonest class, ''r'': 33.3% against 33.3% on the validation set, with a balanced accuracy of 50.0%. Train for longer, or check train.lr and the labels.');
INSERT INTO "logs" VALUES(3,7,1.79859996099699592591e+09,'succeeded: the model is stored');
CREATE TABLE members (
	job_id INTEGER NOT NULL, 
	rank INTEGER NOT NULL, 
	attempt INTEGER NOT NULL, 
	worker TEXT NOT NULL, 
	lease_until DOUBLE, 
	leaving BOOLEAN, 
	CONSTRAINT pk_members PRIMARY KEY (job_id, rank), 
	CONSTRAINT fk_members_job_id FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
CREATE TABLE metrics (
	job_id INTEGER NOT NULL, 
	epoch INTEGER NOT NULL, 
	figures JSON NOT NULL, 
	CONSTRAINT pk_metrics PRIMARY KEY (job_id, epoch), 
	CONSTRAINT fk_metrics_job_id FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "metrics" VALUES(1,1,'{"epoch": 1, "train_loss": 0.7396065809749833, "train_accuracy": 0.5555555555555556, "train_r2": null, "val_loss": 0.7450194180757604, "val_accuracy": 0.3333333333333333, "val_r2": null, "seconds": 0.0027736849997381796, "samples_per_s": 3244.780860425589, "firing_rate": [0.21296296296296297, 0.1537037037037037, 0.14351851851851852], "listed_rate": [0.2330246913580247, 0.1537037037037037, 0.14814814814814814], "dropped_spikes": [0, 0, 0]}');
INSERT INTO "metrics" VALUES(1,2,'{"epoch": 2, "train_loss": 0.7058029526176954, "train_accuracy": 0.4444444444444444, "train_r2": null, "val_loss": 0.747834174154321, "val_accuracy": 0.3333333333333333, "val_r2": null, "seconds": 0.0014533909998135641, "samples_per_s": 6192.414843049453, "firing_rate": [0.20679012345679013, 0.15555555555555556, 0.1597222222222222], "listed_rate": [0.2222222222222222, 0.15555555555555556, 0.16435185185185186], "dropped_spikes": [0, 0, 0]}');
INSERT INTO "metrics" VALUES(2,1,'{"epoch": 1, "train_loss": 0.7012468665240245, "train_accuracy": 0.4444444444444444, "train_r2": null, "val_loss": 0.6893212839984867, "val_accuracy": 0.6666666666666666, "val_r2": null, "seconds": 0.526190644000053, "samples_per_s": 17.104066943461454, "firing_rate": [0.00011925925925925926, 2.6666666666666667e-05, 0.0031305555555555557], "listed_rate": [0.00014592592592592592, 3.4222222222222224e-05, 0.0031533333333333335], "dropped_spikes": [0, 0, 0]}');
INSERT INTO "metrics" VALUES(2,2,'{"epoch": 2, "train_loss": 0.6919849196691837, "train_accuracy": 0.4444444444444444, "train_r2": null, "val_loss": 0.7030744141101638, "val_accuracy": 0.3333333333333333, "val_r2": null, "seconds": 0.41841037700032757, "samples_per_s": 21.509982769841663, "firing_rate": [0.00012148148148148149, 2.8888888888888888e-05, 0.0033644444444444446], "listed_rate": [0.0001477777777777778, 3.288888888888889e-05, 0.0033855555555555557], "dropped_spikes": [0, 0, 0]}');
INSERT INTO "metrics" VALUES(2,3,'{"epoch": 3, "train_loss": 0.6916337536804877, "train_accuracy": 0.5555555555555556, "train_r2": null, "val_loss": 0.718378486472672, "val_accuracy": 0.3333333333333333, "val_r2": null, "seconds": 0.8271823800005222, "samples_per_s": 10.880309128434671, "firing_rate": [0.00012333333333333334, 2.7555555555555555e-05, 0.0031705555555555554], "listed_rate": [0.0001574074074074074, 3.288888888888889e-05, 0.0031883333333333334], "dropped_spikes": [0, 0, 0]}');
INSERT INTO "metrics" VALUES(3,1,'{"epoch": 1, "train_loss": 0.7237310030772625, "train_accuracy": 0.4444444444444444, "train_r2": null, "val_loss": 0.7014164917650133, "val_accuracy": 0.3333333333333333, "val_r2": null, "seconds": 0.008297009999751026, "samples_per_s": 1084.7281129310522, "firing_rate": [0.2006172839506173, 0.15185185185185185, 0.14583333333333334], "listed_rate": [0.2175925925925926, 0.15185185185185185, 0.14814814814814814], "dropped_spikes": [0, 0, 0]}');
INSERT INTO "metrics" VALUES(3,2,'{"epoch": 2, "train_loss": 0.7057678979318207, "train_accuracy": 0.3333333333333333, "train_r2": null, "val_loss": 0.7162993875261588, "val_accuracy": 0.3333333333333333, "val_r2": null, "seconds": 0.002062826999463141, "samples_per_s": 4362.944639730955, "firing_rate": [0.20987654320987653, 0.1537037037037037, 0.1550925925925926], "listed_rate": [0.22839506172839505, 0.1537037037037037, 0.1597222222222222], "dropped_spikes": [0, 0, 0]}');
CREATE TABLE pictures (
	job_id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	epoch INTEGER NOT NULL, 
	kept BOOLEAN NOT NULL, 
	content JSON NOT NULL, 
	CONSTRAINT pk_pictures PRIMARY KEY (job_id, kind, epoch), 
	CONSTRAINT fk_pictures_job_id FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "pictures" VALUES(1,'raster',0,1,'{"kind": "raster", "version": 1, "epoch": 0, "kept": true, "sample": "2.npy", "label": "l", "predicted": "r", "steps": 12, "columns": 12, "layers": [{"size": 4, "rows": 4, "rate": 0.4583333333333333, "bits": "2viLZvAA"}, {"size": 6, "rows": 6, "rate": 0.25, "bits": "AAUvf/AAAAAA"}, {"size": 5, "rows": 5, "rate": 0.18333333333333332, "bits": "AAAAAAAAf/A="}, {"size": 4, "rows": 4, "rate": 0.1875, "bits": "KSAAKqAA"}], "values": null, "labels": null}');
INSERT INTO "pictures" VALUES(1,'raster',1,1,'{"kind": "raster", "version": 1, "epoch": 1, "kept": true, "sample": "2.npy", "label": "l", "predicted": "r", "steps": 12, "columns": 12, "layers": [{"size": 4, "rows": 4, "rate": 0.4583333333333333, "bits": "2viLZvAA"}, {"size": 6, "rows": 6, "rate": 0.25, "bits": "AAUvf/AAAAAA"}, {"size": 5, "rows": 5, "rate": 0.18333333333333332, "bits": "AAAAAAAAf/A="}, {"size": 4, "rows": 4, "rate": 0.1875, "bits": "KSAAKqAA"}], "values": null, "labels": null}');
INSERT INTO "pictures" VALUES(1,'raster',2,1,'{"kind": "raster", "version": 1, "epoch": 2, "kept": true, "sample": "2.npy", "label": "l", "predicted": "r", "steps": 12, "columns": 12, "layers": [{"size": 4, "rows": 4, "rate": 0.4583333333333333, "bits": "2viLZvAA"}, {"size": 6, "rows": 6, "rate": 0.25, "bits": "AAUvf/AAAAAA"}, {"size": 5, "rows": 5, "rate": 0.18333333333333332, "bits": "AAAAAAAAf/A="}, {"size": 4, "rows": 4, "rate": 0.1875, "bits": "KSAAKqAA"}], "values": null, "labels": null}');
INSERT INTO "pictures" VALUES(1,'confusion',1,0,'{"kind": "confusion", "version": 1, "epoch": 1, "split": "validation", "all_classes": 2, "classes": ["l", "r"], "samples": [2, 1], "counts": [[0, 2], [0, 1]]}');
INSERT INTO "pictures" VALUES(2,'raster',0,1,'{"kind": "raster", "version": 1, "epoch": 0, "kept": true, "sample": "2.npy", "label": "l", "predicted": "l", "steps": 50000, "columns": 250, "layers": [{"size": 4, "rows": 4, "rate": 0.00011, "bits": "gAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}, {"size": 6, "rows": 6, "rate": 0.00013666666666666666, "bits": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}, {"size": 5, "rows": 5, "rate": 3.6e-05, "bits": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=="}, {"size": 4, "rows": 4, "rate": 0.003305, "bits": "gAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAADwAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAgAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}], "values": null, "labels": null}');
INSERT INTO "pictures" VALUES(2,'raster',1,1,'{"kind": "raster", "version": 1, "epoch": 1, "kept": true, "sample": "2.npy", "label": "l", "predicted": "l", "steps": 50000, "columns": 250, "layers": [{"size": 4, "rows": 4, "rate": 0.00011, "bits": "gAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}, {"size": 6, "rows": 6, "rate": 0.00013666666666666666, "bits": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}, {"size": 5, "rows": 5, "rate": 3.6e-05, "bits": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=="}, {"size": 4, "rows": 4, "rate": 0.003305, "bits": "gAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAADwAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAgAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}], "values": null, "labels": null}');
INSERT INTO "pictures" VALUES(2,'raster',2,1,'{"kind": "raster", "version": 1, "epoch": 2, "kept": true, "sample": "2.npy", "label": "l", "predicted": "r", "steps": 50000, "columns": 250, "layers": [{"size": 4, "rows": 4, "rate": 0.00011, "bits": "gAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}, {"size": 6, "rows": 6, "rate": 0.00013666666666666666, "bits": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}, {"size": 5, "rows": 5, "rate": 3.6e-05, "bits": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=="}, {"size": 4, "rows": 4, "rate": 0.003305, "bits": "gAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAADwAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAgAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}], "values": null, "labels": null}');
INSERT INTO "pictures" VALUES(2,'confusion',3,0,'{"kind": "confusion", "version": 1, "epoch": 3, "split": "validation", "all_classes": 2, "classes": ["l", "r"], "samples": [2, 1], "counts": [[0, 2], [0, 1]]}');
INSERT INTO "pictures" VALUES(2,'raster',3,1,'{"kind": "raster", "version": 1, "epoch": 3, "kept": true, "sample": "2.npy", "label": "l", "predicted": "r", "steps": 50000, "columns": 250, "layers": [{"size": 4, "rows": 4, "rate": 0.00011, "bits": "gAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}, {"size": 6, "rows": 6, "rate": 0.00013666666666666666, "bits": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}, {"size": 5, "rows": 5, "rate": 3.6e-05, "bits": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=="}, {"size": 4, "rows": 4, "rate": 0.003305, "bits": "gAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAADwAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAgAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}], "values": null, "labels": null}');
INSERT INTO "pictures" VALUES(3,'raster',0,1,'{"kind": "raster", "version": 1, "epoch": 0, "kept": true, "sample": "2.npy", "label": "l", "predicted": "r", "steps": 12, "columns": 12, "layers": [{"size": 4, "rows": 4, "rate": 0.4583333333333333, "bits": "2viLZvAA"}, {"size": 6, "rows": 6, "rate": 0.25, "bits": "AAUvf/AAAAAA"}, {"size": 5, "rows": 5, "rate": 0.18333333333333332, "bits": "AAAAAAAAf/A="}, {"size": 4, "rows": 4, "rate": 0.1875, "bits": "KSAAKqAA"}], "values": null, "labels": null}');
INSERT INTO "pictures" VALUES(3,'raster',1,1,'{"kind": "raster", "version": 1, "epoch": 1, "kept": true, "sample": "2.npy", "label": "l", "predicted": "r", "steps": 12, "columns": 12, "layers": [{"size": 4, "rows": 4, "rate": 0.4583333333333333, "bits": "2viLZvAA"}, {"size": 6, "rows": 6, "rate": 0.25, "bits": "AAUvf/AAAAAA"}, {"size": 5, "rows": 5, "rate": 0.18333333333333332, "bits": "AAAAAAAAf/A="}, {"size": 4, "rows": 4, "rate": 0.1875, "bits": "KkAAKqAA"}], "values": null, "labels": null}');
INSERT INTO "pictures" VALUES(3,'raster',2,1,'{"kind": "raster", "version": 1, "epoch": 2, "kept": true, "sample": "2.npy", "label": "l", "predicted": "r", "steps": 12, "columns": 12, "layers": [{"size": 4, "rows": 4, "rate": 0.4583333333333333, "bits": "2viLZvAA"}, {"size": 6, "rows": 6, "rate": 0.25, "bits": "AAUvf/AAAAAA"}, {"size": 5, "rows": 5, "rate": 0.18333333333333332, "bits": "AAAAAAAAf/A="}, {"size": 4, "rows": 4, "rate": 0.1875, "bits": "KkAAKqAA"}], "values": null, "labels": null}');
INSERT INTO "pictures" VALUES(3,'confusion',1,0,'{"kind": "confusion", "version": 1, "epoch": 1, "split": "validation", "all_classes": 2, "classes": ["l", "r"], "samples": [2, 1], "counts": [[0, 2], [0, 1]]}');
CREATE TABLE sessions (
	digest TEXT NOT NULL, 
	token_digest TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	CONSTRAINT pk_sessions PRIMARY KEY (digest)
);
CREATE TABLE sweep_runs (
	job_id INTEGER NOT NULL, 
	sweep_id INTEGER NOT NULL, 
	setting INTEGER NOT NULL, fold TEXT, 
	CONSTRAINT pk_sweep_runs PRIMARY KEY (job_id), 
	CONSTRAINT fk_sweep_runs_job_id FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE, 
	CONSTRAINT fk_sweep_runs_sweep_id FOREIGN KEY(sweep_id) REFERENCES sweeps (id) ON DELETE CASCADE
);
INSERT INTO "sweep_runs" VALUES(3,1,0,NULL);
CREATE TABLE sweeps (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name TEXT, 
	owner TEXT NOT NULL, 
	backend TEXT NOT NULL, 
	keys JSON NOT NULL, 
	settings JSON NOT NULL, 
	seeds INTEGER NOT NULL, 
	halving JSON, 
	stopped JSON NOT NULL, 
	cancelled BOOLEAN NOT NULL, 
	idempotency_key TEXT, 
	request_digest TEXT, 
	created_at DOUBLE NOT NULL, folds JSON, 
	CONSTRAINT uq_sweeps_idempotency_key_owner UNIQUE (idempotency_key, owner)
);
INSERT INTO "sweeps" VALUES(1,'sample','admin','cpu','["train.lr"]','[[0.01]]',1,NULL,'{}',0,NULL,NULL,1.79859996054501676552e+09,NULL);
CREATE TABLE tokens (
	id INTEGER NOT NULL, 
	digest TEXT NOT NULL, 
	user TEXT NOT NULL, 
	admin BOOLEAN NOT NULL, 
	created_at DOUBLE NOT NULL, 
	revoked_at DOUBLE, 
	CONSTRAINT pk_tokens PRIMARY KEY (id), 
	CONSTRAINT uq_tokens_digest UNIQUE (digest)
);
INSERT INTO "tokens" VALUES(1,'d7f888c5b4f27a644a477595c298b97099cf747fef2ba6b7f0ebf7299c6a4f74','user',0,1.79859994621598577504e+09,NULL);
CREATE TABLE usage (
	id INTEGER NOT NULL, 
	owner TEXT NOT NULL, 
	began_at DOUBLE, 
	ended_at DOUBLE NOT NULL, 
	CONSTRAINT pk_usage PRIMARY KEY (id)
);
INSERT INTO "usage" VALUES(1,'admin',1.79859995211098480224e+09,1.79859995326000308988e+09);
INSERT INTO "usage" VALUES(2,'admin',1.79859995358999514582e+09,1.79859996048700070386e+09);
INSERT INTO "usage" VALUES(3,'admin',1.79859996064499616627e+09,1.79859996099401855465e+09);
CREATE TABLE workers (
	name TEXT NOT NULL, 
	session TEXT NOT NULL, 
	host TEXT NOT NULL, 
	home TEXT NOT NULL, 
	backends JSON NOT NULL, 
	devices INTEGER NOT NULL, 
	cores INTEGER NOT NULL, 
	memory_bytes BIGINT NOT NULL, 
	draining BOOLEAN NOT NULL, 
	fault TEXT, 
	seen_at DOUBLE NOT NULL, 
	alive_until DOUBLE NOT NULL, address TEXT, network TEXT, waits_for INTEGER, 
	CONSTRAINT pk_workers PRIMARY KEY (name)
);
INSERT INTO "workers" VALUES('vm','366fe2dc03204bab944c5a1f6fd5f089','vm','/tmp/tmpswncp4jg/home','["cpu", "reference"]',1,2,25273536512,0,NULL,1.79859995965200209619e+09,0.0,'127.0.0.1','loopback of vm',NULL);
CREATE INDEX ix_jobs_line ON jobs (state, backend, owner, priority DESC, id);
CREATE INDEX ix_jobs_owner_id ON jobs (owner, id);
CREATE INDEX ix_jobs_owner_state_id ON jobs (owner, state, id);
CREATE INDEX ix_jobs_state_id ON jobs (state, id);
CREATE INDEX ix_jobs_state_priority ON jobs (state, priority);
CREATE INDEX ix_datasets_sha256 ON datasets (sha256);
CREATE INDEX ix_job_inputs_sha256 ON job_inputs (sha256);
CREATE INDEX ix_sweep_runs_sweep_id ON sweep_runs (sweep_id);
CREATE INDEX ix_usage_owner_ended_at ON usage (owner, ended_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',3);
INSERT INTO "sqlite_sequence" VALUES('sweeps',1);
COMMIT;
