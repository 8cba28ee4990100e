"""`python -m reverie.services.cluster ARGUMENTS` is `ray start ARGUMENTS`, less its network probes."""

import sys

from reverie.services.cluster.session import start_node

start_node(sys.argv[1:])
