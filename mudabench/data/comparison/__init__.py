"""The comparison of sites: each column is profiled at each site, and what stands out is a finding."""
