# The files outside keymill/ are other projects' protocols, whose names are not ours to choose.
# After a release, renew the baseline: buf build proto --exclude-source-info -o proto/baseline.binpb
version: v2
lint:
  use: [STANDARD]
  ignore: [grpc, kubernetes]
breaking:
  use: [FILE]
