_target_: whisker.training.sweep_data.SweepData
path: null  # a folder made by whisker-simulate; null is the built-in dataset, made on first use
grouped: false  # true makes one example of a group's 12 sweeps
angles: ${oc.select:model.sensor.angles,false}  # whether batches hold the whiskers' angles; the sensor decides
workers: auto  # loader processes for each device; auto is up to 4 for an NVIDIA GPU on Linux, and otherwise none
stream: false  # true allows path to be a URL, such as https://host/name or s3://bucket/name
storage_options: {}  # retry_seconds, timeout_seconds, or fsspec's, such as endpoint_url; never credentials
run_length: null  # shuffle runs of this many neighbours; null is 1 on a disk or a web server, and 16 on object storage

# For loss=regression. See docs/howto/regression.md.
target: null  # a variable, such as scale, distance or a column of the table of trials, or a list; null is the class
period: null  # of a target that is an angle, such as 360, or none if it is not one; for several, {NAME:360,OTHER:none}
ranges: null  # the first target is cut into this many ranges, which are the conditions of the RDMs; null is 8
