# Job2Skills with its ablation and baseline, on a generated market. For real data, --data is a directory
# with postings.csv, skills.csv, members.csv, and labels.csv or applicants.csv or both.
task: skills
data:
  generated_rows: 3000
