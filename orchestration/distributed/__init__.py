"""The Ray cluster, the Ray Train worker group and the remote training job."""
